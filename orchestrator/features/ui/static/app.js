// The server renders everything. This script sends forms, and puts the answers in place.
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

const address = new URL(location);

// The token is read each time, since another tab may have opened the link of a restarted app.
const send = (url, body) =>
  fetch(url, { method: body ? "POST" : "GET", body, headers: { Authorization: `Bearer ${localStorage.getItem("token")}` } });
async function ask(url, fields) {
  try {
    const response = await send(url, fields instanceof FormData ? fields : fields && new URLSearchParams(fields));
    if (response.status === 403) return { html: one("#restarted").innerHTML };
    return { ok: response.ok, next: response.headers.get("Location"), html: await response.text() };
  } catch {
    return { html: one("#unreachable").innerHTML };
  }
}

// Fills an element from the server, one request at a time. Only the latest is sent and shown.
const latest = new WeakMap();
const asked = new WeakMap();
async function fill(target, request, pause = 0, part = (html) => html) {
  const mine = {};
  latest.set(target, mine);
  target.setAttribute("aria-busy", "true");
  await new Promise((resume) => setTimeout(resume, pause));
  await asked.get(target);
  if (latest.get(target) !== mine) return;
  const { html } = await asked.set(target, request()).get(target);
  if (latest.get(target) !== mine) return;
  target.innerHTML = part(html);
  target.removeAttribute("aria-busy");
  priceAll(target);
}

// A run's button comes from the server, with its price on it.
const fieldsOf = (form, button) => [
  ...new FormData(form, button),
  ...("withEditor" in form.dataset ? new FormData(editor) : []),
];
function showWorking(button, text) {
  const before = [...button.childNodes];
  button.innerHTML = `<span class="spinner"></span> ${text}`;
  return () => button.replaceChildren(...before);
}

// A price may replay the bot, so they are asked for one at a time, and the latest change goes first.
// A press of Run, or leaving the page, then waits for one of them at most.
const unpriced = [];
let isPricing = false;
async function priceInTurn() {
  if (isPricing) return;
  isPricing = true;
  while (unpriced.length) await unpriced.pop()();
  isPricing = false;
}
function price(form, pause) {
  const button = one("[data-price] > button", form);
  if (button) showWorking(Object.assign(button, { disabled: true }), "Pricing…");
  const inTurn = (resolve) => {
    unpriced.push(async () => resolve(form.isConnected ? await ask("/price", fieldsOf(form)) : {}));
    setTimeout(priceInTurn);
  };
  return fill(one("[data-price]", form), () => new Promise(inTurn), pause);
}
const priceAll = (within) => all("form.run:not([data-with-editor])", within).reverse().forEach((form) => price(form));
addEventListener("input", ({ target }) => target.form?.matches(".run") && price(target.form));
addEventListener("storage", ({ key }) => key === "token" && all("form.run").forEach((form) => price(form)));
priceAll(document);

// Search
const search = one("[data-search]");
search?.addEventListener("input", () => {
  const url = `/?${new URLSearchParams(new FormData(search))}`;
  const found = (html) => new DOMParser().parseFromString(html, "text/html").getElementById("found")?.innerHTML ?? html;
  history.replaceState(null, "", url);
  fill(one("#found"), () => ask(url), 150, found);
});
addEventListener("keydown", (event) => {
  if (search && event.key === "/" && !event.target.closest("input, textarea")) {
    event.preventDefault();
    one("[type=search]", search).focus();
  }
});

// A form's answer is an address to open, or something to read first.
const dialog = one("#answer");
addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.matches("[aria-busy], :has([aria-busy])")) return;
  const fields = form.enctype === "multipart/form-data" ? new FormData(form) : fieldsOf(form, event.submitter);
  const restoreButton = event.submitter?.dataset.working && showWorking(event.submitter, event.submitter.dataset.working);
  form.setAttribute("aria-busy", "true");
  const { next, html } = await ask(form.getAttribute("action"), fields);
  if (next) {
    if (form === editor) localStorage.removeItem(unsavedKey);
    if (form === composer) sessionStorage.removeItem("chat");
    return next === location.pathname + location.search ? location.reload() : location.assign(next);
  }
  restoreButton?.();
  form.removeAttribute("aria-busy");
  one("div", dialog).innerHTML = html;
  dialog.close();
  dialog.showModal();
  priceAll(dialog);
});
// The Back button would otherwise bring a page back as it was left, with its form still busy.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Editors. Unsaved work is kept in the browser, with the version of the file that it began from.
const editor = one("#editor");
const unsavedKey = `${document.documentElement.dataset.project} ${editor?.dataset.key}`;
const opened = editor && JSON.stringify(fieldsOf(editor));
const code = one(".code textarea");

function addMessage() {
  one("#messages").append(one("#message").content.cloneNode(true));
  return all("#messages textarea").at(-1);
}

function restore(kept) {
  const rows = new Map(all("#messages li").map((row) => [one("input", row).value, row]));
  one("#messages")?.replaceChildren();
  for (const [, origin] of kept.filter(([name]) => name === "origin")) {
    if (origin !== "-1" && rows.has(origin)) one("#messages").append(rows.get(origin));
    else addMessage();
  }
  const left = Map.groupBy(kept, ([name]) => name);
  for (const field of all("[name]", editor)) {
    const values = left.get(field.name) ?? [];
    if (field.type === "checkbox") field.checked = values.some(([, value]) => value === field.value);
    else if (values.length) field.value = values.shift()[1];
    if (field.type === "checkbox" ? field.checked : field.value) field.closest("details")?.setAttribute("open", "");
  }
}

function drawGutter() {
  const wrong = new Set(all("#preview [data-line]").map((link) => Number(link.dataset.line)));
  const numbers = code.value.split("\n").map((_, n) => (wrong.has(n + 1) ? `<mark>${n + 1}</mark>` : n + 1));
  one("#gutter").innerHTML = `${numbers.join("\n")}\n\n\n`;
  one("#gutter").scrollTop = code.scrollTop;
}

function goToLine(number) {
  const lines = code.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  code.focus();
  code.setSelectionRange(start, start);
  code.scrollTop = (number - 3) * parseFloat(getComputedStyle(code).lineHeight);
}

async function edited(pause = 350, unchanged = "") {
  const fields = JSON.stringify(fieldsOf(editor));
  const isChanged = fields !== opened;
  one("#state").textContent = isChanged ? "Unsaved changes" : unchanged;
  one(".save [data-discard]").hidden = !isChanged;
  try {
    if (isChanged) localStorage.setItem(unsavedKey, fields);
    else localStorage.removeItem(unsavedKey);
  } catch {
    one("#state").textContent = "Unsaved changes, too large to survive a reload";
  }
  if (code) drawGutter();
  all("[data-with-editor]").forEach((form) => price(form, pause));
  await fill(one("#preview"), () => ask("/preview", fieldsOf(editor)), pause);
  if (code) drawGutter();
}

if (one("#state")) {
  const kept = localStorage.getItem(unsavedKey);
  if (kept) restore(JSON.parse(kept));
  edited(0, address.searchParams.has("saved") ? "Saved" : "");
  address.searchParams.delete("saved");
  history.replaceState(null, "", address);
  editor.addEventListener("input", () => edited());
  addEventListener("keydown", (event) => {
    if (event.key === "s" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      editor.requestSubmit();
    }
  });
}
if (code) {
  drawGutter();
  code.addEventListener("scroll", () => (one("#gutter").scrollTop = code.scrollTop));
  if (address.searchParams.has("line")) goToLine(Number(address.searchParams.get("line")));
}

// A run that is going on. Only the parts that changed are replaced, so that focus stays.
const live = one("[data-live]");
async function follow() {
  const { ok, next, html } = await ask(`${location.pathname}?part=1`);
  if (next) return location.replace(next);
  const parts = ok ? all("[data-part]", new DOMParser().parseFromString(html, "text/html")) : [];
  one("#lost").hidden = Boolean(ok);
  for (const part of parts) {
    const shown = document.getElementById(part.id);
    if (shown.innerHTML !== part.innerHTML) shown.innerHTML = part.innerHTML;
  }
  setTimeout(follow, ok ? 300 : 1000);
}
if (live) follow();
if (one("[data-again]")) setTimeout(() => location.reload(), 1500);

// Chat. What has not been sent outlives a reload, and the end of the chat that it was meant for.
const composer = one("form[action='/chat/say']");
if (composer) {
  const boxes = all("textarea, input:not([type])", composer);
  const unsent = JSON.parse(sessionStorage.getItem("chat")) ?? {};
  for (const box of boxes.filter((box) => unsent[box.name])) {
    box.value = unsent[box.name];
    box.closest("details")?.setAttribute("open", "");
  }
  composer.addEventListener("input", ({ target }) => {
    sessionStorage.setItem("chat", JSON.stringify(Object.assign(unsent, { [target.name]: target.value })));
  });
}

addEventListener("click", (event) => {
  const control = event.target.closest("button, a");
  const has = (name) => control?.hasAttribute(`data-${name}`);
  if (has("close")) dialog.close();
  if (has("add")) addMessage().focus();
  if (has("remove")) {
    control.closest("li").remove();
    one("[data-add]").focus();
    edited();
  }
  if (has("discard")) {
    localStorage.removeItem(unsavedKey);
    location.reload();
  }
  if (has("line") && code && control.dataset.file === editor.elements.file.value) {
    event.preventDefault();
    dialog.close();
    goToLine(Number(control.dataset.line));
  }
});
