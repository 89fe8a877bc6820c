// The form's fields. Each has a `name`, an `element` to show, the `control` that takes the focus, and either
// `get` and `set` for what is typed, or `file` for a picture.

function field(name, hint, control, more = []) {
  const problem = make("p", {className: "problem", id: `problem-of-${control.id}`});
  const label = make("label", {htmlFor: control.id}, name, make("small", {}, hint && ` (${hint})`));
  control.setAttribute("aria-describedby", problem.id);
  return {
    name,
    control,
    element: make("div", {className: "field"}, label, control, ...more, problem),
    get: () => control.value,
    set: text => { control.value = text; },
    showProblem(message) {
      problem.textContent = message;
      control.ariaInvalid = message ? "true" : null;
    },
  };
}

// Every choice is in the list. Its last entry opens a box for a value that is not.
function choiceField(column, id) {
  const choices = ["", ...column.levels];
  const list = make("select", {id});
  for (const text of ["(empty)", ...column.levels, "Another value…"]) list.add(new Option(text));
  const other = make("input", {ariaLabel: `Another value for ${column.name}`});
  const showOther = () => { other.hidden = list.selectedIndex < choices.length; };
  list.addEventListener("input", showOther);
  return {
    ...field(column.name, "", list, [other]),
    get: () => choices[list.selectedIndex] ?? other.value,
    set(text) {
      const isListed = choices.includes(text);
      list.selectedIndex = isListed ? choices.indexOf(text) : choices.length;
      other.value = isListed ? "" : text;
      showOther();
    },
  };
}

function dataAddressOf(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Refusal(`The file “${file.name}” cannot be opened. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

function pictureField(column, id) {
  const chooser = make("input", {id, type: "file", accept: "image/*"});
  const preview = make("img", {alt: `The picture for ${column.name}`, hidden: true});
  const unseen = make("p", {className: "soft", hidden: true}, "This browser cannot show that file.");
  const hide = () => { preview.hidden = unseen.hidden = true; };
  preview.onload = () => Object.assign(preview, {hidden: false, className: preview.naturalWidth < 100 ? "tiny" : ""});
  preview.onerror = () => { unseen.hidden = false; };
  chooser.addEventListener("change", async () => {
    const [file] = chooser.files;
    hide();
    const address = file && await dataAddressOf(file).catch(() => "data:,");
    if (file && file === chooser.files[0]) preview.src = address;
  });
  return {
    ...field(column.name, "", chooser, [preview, unseen]),
    get: () => "",
    set() {
      chooser.value = "";
      hide();
    },
    file: () => chooser.files[0],
  };
}

// A date's format as people write it: "%d/%m/%Y" becomes "DD/MM/YYYY".
const DATE_PARTS = {d: "DD", m: "MM", Y: "YYYY", y: "YY", b: "Mon", B: "Month", H: "hh", I: "hh", M: "mm", S: "ss", p: "AM"};
const inPlainLetters = format => format.replace(/%(\w)/g, (code, letter) => DATE_PARTS[letter] ?? code);

function columnField(column, at) {
  const id = `field-${at}`;
  if (column.type === "image") return pictureField(column, id);
  if (column.levels?.length) return choiceField(column, id);
  const control = column.type === "text" ? make("textarea", {id, rows: 4}) : make("input", {id});
  return field(column.name, inPlainLetters(column.format), control);
}

// A table that is pasted in, or taken from a text file.
function tableField(name, columns) {
  const box = make("textarea", {id: name, rows: 9, className: "table", spellcheck: false});
  const chooser = make("input", {type: "file", accept: ".csv,.tsv,.txt", ariaLabel: `A CSV file with the ${name}`});
  const table = field(name, `a table with the columns ${columns.map(column => column.name).join(", ")}`, box, [chooser]);
  chooser.addEventListener("change", async () => {
    const text = await chooser.files[0]?.text().catch(() => null);
    if (text === null) table.showProblem("That file cannot be opened. Choose it again.");
    if (!text) return;
    box.value = text;
    box.dispatchEvent(new Event("input", {bubbles: true}));
  });
  return table;
}

// The fields for what `/model` answered, each with the `example` that it starts from.
function fieldsOf(model) {
  if (model.task !== "forecast") {
    return model.columns.map((column, at) => ({...columnField(column, at), example: column.typed_example}));
  }
  const ahead = model.columns.filter(column => ["series", "time", "known"].includes(column.role));
  const tables = [tableField("history", model.columns)];
  if (ahead.some(column => column.role === "known")) tables.push(tableField("future", ahead));
  return tables.map(table => ({...table, example: ""}));
}
