// Drawing a `Reply`, which reply.py describes.

const listOf = (className, remarks) => make("ul", {className}, ...remarks.map(({message}) => make("li", {}, message)));

function drawReply(reply) {
  return [
    listOf("problems", reply.problems),
    ...reply.answers.map(line => make("p", {className: "answer"}, line)),
    listOf("notes", reply.notes),
    ...reply.sentences.map(sentence => make("p", {}, sentence)),
    ...reply.charts.map(drawBars),
    ...reply.series.length ? [drawForecasts(reply.series)] : [],
  ];
}

function drawBars(chart) {
  const rows = chart.bars.map(({label, text, span: [start, length], whisker}) => {
    const bar = make("b", {className: text.startsWith("-") ? "down" : "", style: `left:${start}%;width:${length}%`});
    const threshold = whisker ? [make("i", {style: `left:${whisker[0]}%`})] : [];
    const track = make("span", {className: "track"}, bar, ...threshold);
    return make("div", {className: "bar"}, make("bdi", {}, label), track, make("span", {className: "figure"}, text));
  });
  const bars = make("div", {className: "bars"}, ...rows);
  return make("section", {}, make("h2", {}, chart.title), make("small", {}, chart.note), bars);
}

// One series at a time, as a chart and a table.
function drawForecasts(allSeries) {
  const list = make("select", {ariaLabel: "The series to show", hidden: allSeries.length < 2});
  for (const {name} of allSeries) list.add(new Option(name));
  const shown = make("div");
  const tableRow = (tag, cells) => make("tr", {}, ...cells.map(cell => make(tag, {}, cell)));
  list.oninput = () => {
    const series = allSeries[list.selectedIndex];
    const rows = series.table.map(cells => tableRow("td", cells));
    const key = make("small", {}, "The history is black, and the forecast blue, inside its band.");
    shown.replaceChildren(drawSeries(series), key, make("table", {}, tableRow("th", ["time", "forecast", "from", "to"]), ...rows));
  };
  list.oninput();
  return make("section", {}, list, shown);
}

// About four round numbers between the two.
function ticksBetween(lowest, highest) {
  const rough = (highest - lowest) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(multiple => multiple * power >= rough);
  const first = Math.ceil(lowest / step);
  return Array.from({length: Math.floor(highest / step) - first + 1}, (_, at) => (first + at) * step);
}

function drawSeries({name, past, forecast, table}) {
  const [width, height, left, right, top, bottom] = [380, 220, 52, 374, 8, 198];
  const known = past.filter(([, , value]) => value !== null);
  const values = [...known.map(([, , value]) => value), ...forecast.flatMap(([, ...figures]) => figures)];
  const margin = (Math.max(...values) - Math.min(...values)) / 20 || 1;
  const lowest = Math.min(...values) - margin, highest = Math.max(...values) + margin;
  const x = step => left + 4 + (right - left - 8) * step / (forecast.at(-1)[0] || 1);
  const y = value => bottom - (bottom - top) * (value - lowest) / (highest - lowest);
  const points = pairs => pairs.map(([step, value]) => `${x(step)},${y(value)}`).join(" ");
  const line = (pairs, stroke) => [
    makeShape("polyline", {points: points(pairs), fill: "none", stroke, "stroke-width": 1.5}),
    ...pairs.map(([step, value]) => makeShape("circle", {cx: x(step), cy: y(value), r: 1.6, fill: stroke})),
  ];
  const grid = ticksBetween(lowest, highest).flatMap(tick => [
    makeShape("line", {x1: left, x2: right, y1: y(tick), y2: y(tick), stroke: "#e1e6ea"}),
    makeShape("text", {x: left - 4, y: y(tick) + 4, "text-anchor": "end"},
      (tick + 0).toLocaleString("en", {notation: "compact", maximumSignificantDigits: 6})),
  ]);
  const edge = side => forecast.map(row => [row[0], row[side]]);
  // Its outline shows the band of a single step too.
  const band = {points: points([...edge(2), ...edge(3).reverse()]), fill: "#cce3f0", stroke: "#cce3f0", "stroke-width": 3};
  return makeShape(
    "svg",
    {viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `The forecast for ${name}`},
    ...grid,
    makeShape("polygon", band),
    ...line(known.map(([step, , value]) => [step, value]), "#1d252c"),
    ...line(edge(1), "#0072b2"),
    makeShape("text", {x: left, y: height - 6}, past[0]?.[1] ?? ""),
    makeShape("text", {x: right, y: height - 6, "text-anchor": "end"}, table.at(-1)[0]),
  );
}
