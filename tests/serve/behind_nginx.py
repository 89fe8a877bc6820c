"""The server's page behind a real reverse proxy, under a prefix. `make browsers` runs it."""

import socket
import subprocess
import time

import pytest
from page_serving import buyers, chance_shown, listening, press  # noqa: F401

from plainnet.serve import create_app

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        client_max_body_size 2k;
        location /models/buyers/ {{ proxy_pass {upstream}/; }}
        location = /models/buyers {{ proxy_pass {upstream}/; }}
    }}
}}
"""


@pytest.mark.parametrize("prefix", ["/models/buyers/", "/models/buyers"])
def test_the_page_works_under_a_prefix_and_words_the_proxys_refusal(browser, buyers, tmp_path, prefix):  # noqa: F811
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with listening(create_app(buyers[1], token="密码", allowed_hosts=[])) as upstream:
        (tmp_path / "nginx.conf").write_text(CONFIGURATION.format(port=port, upstream=upstream))
        with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                while nginx.poll() is None and not (tmp_path / "nginx.pid").exists():
                    time.sleep(0.05)
                assert nginx.poll() is None
                page = browser.new_page()
                page.goto(f"http://127.0.0.1:{port}{prefix}")
                page.get_by_label("token").fill("密码")
                page.get_by_role("button", name="Continue").click()
                row = {"area": "150", "rent": "12,5", "sold": "20/03/2024"}
                for name, text in row.items():
                    page.get_by_label(name).fill(text)
                press(page)
                expected = buyers[0].predict_proba(row | {"town": "town 7"})[0, 1]
                assert chance_shown(page, "Yes") == pytest.approx(expected, abs=0.001)
                page.get_by_label("area").fill("1" * 3000)
                press(page)
                assert "more than the server takes" in page.inner_text("#status")
                page.close()
            finally:
                nginx.terminate()
