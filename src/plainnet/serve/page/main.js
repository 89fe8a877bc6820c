// The page's state. An answer belongs to the inputs beside it, so at most one request runs, and a change to
// the inputs ends it.

let model = null, fields = [], running = new AbortController();

function stopRequest() {
  running.abort();
  running = new AbortController();
  return running.signal;
}

function showStatus(message, {isStale = true, isBusy = false} = {}) {
  $("status").textContent = message;
  $("reply").classList.toggle("stale", isStale);
  $("reply").ariaBusy = String(isBusy);
}

// What was typed lasts as long as the tab. The browser may refuse to store it, which costs only that.
const typed = () => Object.fromEntries(fields.filter(each => !each.file).map(each => [each.name, each.get()]));
const storageKey = () => `plainnet ${location.pathname.replace(/\/$/, "")} ${JSON.stringify(fields.map(each => each.name))}`;

function remember() {
  try {
    sessionStorage.removeItem(storageKey());
    sessionStorage.setItem(storageKey(), JSON.stringify(Object.entries(typed())));
  } catch {}
}

function remembered() {
  try {
    return new Map(JSON.parse(sessionStorage.getItem(storageKey())));
  } catch {
    return new Map();
  }
}

function inputsChanged() {
  stopRequest();
  remember();
  const action = `Press ${$("send").textContent}`;
  showStatus($("reply").hasChildNodes() ? `This is for the earlier inputs. ${action} again.` : `${action} for an answer.`);
}

function startAgain(values = new Map()) {
  for (const each of fields) {
    each.set(values.get(each.name) ?? each.example);
    each.showProblem("");
  }
  $("reply").replaceChildren();
  inputsChanged();
}

function showForm() {
  const isForecast = model.task === "forecast", targets = model.targets.slice(0, 3).join(", ");
  document.title = $("title").textContent = `${isForecast ? "Forecast" : "Predict"} ${targets || "with the model"}`;
  $("send").textContent = isForecast ? "Forecast" : "Predict";
  $("about").textContent = isForecast
    ? `Paste the latest rows, with their header. The model has a step ${model.frequency}, and forecasts ${model.horizon} ahead.`
    : model.columns.length > 1 ? "Leave a field empty if you do not know its value." : "";
  fields = fieldsOf(model);
  $("fields").replaceChildren(...fields.map(each => each.element));
  document.querySelector("main").hidden = false;
  startAgain(remembered());
}

function askForToken(message) {
  $("trouble").textContent = message;
  $("unlock").hidden = false;
  $("token").focus();
  $("token").select();
}

async function loadModel() {
  const signal = stopRequest();
  try {
    const found = await call("model", signal);
    if (signal.aborted) return;
    $("unlock").hidden = true;
    $("trouble").textContent = "";
    if (JSON.stringify(found) === JSON.stringify(model)) return $("send").focus();
    model = found;
    showForm();
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) askForToken(token && "That is not the token.");
    else $("trouble").textContent = error.message;
  }
}

async function formBody() {
  const chosen = fields.filter(each => each.file?.()), body = {typed: typed()};
  if (chosen.length) {
    if (chosen.some(each => each.file().size > model.limits.bytes)) throw new Refusal(TOO_LARGE);
    const inBase64 = async each => [each.name, (await dataAddressOf(each.file())).split(",")[1] ?? ""];
    body.files = Object.fromEntries(await Promise.all(chosen.map(inBase64)));
  }
  const json = new Blob([JSON.stringify(body)]);
  if (json.size > model.limits.bytes) throw new Refusal(TOO_LARGE);
  return json;
}

function showReply(reply) {
  const problems = new Map(reply.problems.map(({field, message}) => [field, message]));
  for (const each of fields) {
    each.showProblem(problems.get(each.name) ?? "");
    if (Object.hasOwn(reply.filled, each.name)) each.set(reply.filled[each.name]);
  }
  remember();
  $("reply").replaceChildren(...drawReply(reply));
  showStatus(reply.problems.length ? "There is no answer yet:" : "", {isStale: false});
  const firstBad = fields.find(each => problems.has(each.name));
  if (firstBad) firstBad.control.focus();
  else $("result").scrollIntoView({block: "start"});
}

async function send() {
  const signal = stopRequest();
  showStatus("Working…", {isBusy: true});
  try {
    const reply = await call("try", signal, await formBody());
    if (!signal.aborted) showReply(reply);
  } catch (error) {
    if (signal.aborted) return;
    $("reply").replaceChildren();
    if (error.status === 401) {
      showStatus(`Give the token, and press ${$("send").textContent} again.`);
      askForToken("The server asks for its token again. What you typed is kept.");
    } else {
      showStatus(error.message);
      $("result").scrollIntoView({block: "nearest"});
    }
  }
}

$("unlock").addEventListener("submit", event => {
  event.preventDefault();
  token = $("token").value.trim();
  loadModel();
});
$("inputs").addEventListener("submit", event => {
  event.preventDefault();
  send();
});
$("inputs").addEventListener("input", inputsChanged);
$("reset").addEventListener("click", () => startAgain());
loadModel();
