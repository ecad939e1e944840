"use strict";
// Search and filters over the page's rows. The address holds their state, the open rows,
// and the one row that it points at.
const form = document.getElementById("filters");
if (form) {
  const FEW = 5; // a search that leaves this many rows or fewer opens them
  const MOST_MARKED = 200;
  const search = form.elements.search;
  const fields = [search, ...form.querySelectorAll("select")];
  const sections = [...document.querySelectorAll("[data-rows]")].map((element) => ({
    element,
    rows: [...element.querySelectorAll(".row")],
  }));
  const foldable = [...document.querySelectorAll("details.row[data-id]")];
  const openAtFirst = foldable.filter((row) => row.open).map((row) => row.dataset.id);
  const openedBySearch = new Set();
  let pointed; // the row that was opened last, or that a link named
  const pointTo = (row) => {
    pointed?.removeAttribute("aria-current");
    pointed = row;
    pointed?.setAttribute("aria-current", "true");
  };

  // A row's name and what was said in it, without our labels or the conversation shown beside it.
  const wordsIn = (row) => {
    const parts = [...row.querySelectorAll(".name, .customer, .bot")];
    return (parts.length ? parts : [row]).filter((part) => !part.closest(".green")).map((part) => {
      const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
      const nodes = [];
      while (walker.nextNode()) {
        if (!walker.currentNode.parentElement.closest(".who, .tag, small, i")) nodes.push(walker.currentNode);
      }
      return { nodes, text: nodes.map((node) => node.data).join("") };
    });
  };
  const words = new Map(); // read at the first search, so that opening the page costs nothing
  const wordsOf = (row) => words.get(row) ?? words.set(row, wordsIn(row)).get(row);

  // The query is one phrase. Quotation marks split it into several, which must all occur.
  const phrases = () =>
    search.value.split(/["“”]/).map((phrase) => phrase.trim()).filter(Boolean).map((phrase) => {
      const pattern = phrase.normalize().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
        .replace(/\s+/g, "\\s+").replace(/['‘’]/g, "['‘’]");
      return new RegExp(pattern, "giu");
    });

  const pointAt = (nodes, offset) => {
    for (const node of nodes) {
      if (offset <= node.length) return [node, offset];
      offset -= node.length;
    }
  };
  const mark = (rows, sought) => {
    if (!CSS.highlights) return;
    const hits = new Highlight();
    for (const { nodes, text } of sought.length ? rows.slice(0, MOST_MARKED).flatMap(wordsOf) : []) {
      for (const hit of sought.flatMap((phrase) => [...text.matchAll(phrase)])) {
        const range = new Range();
        range.setStart(...pointAt(nodes, hit.index));
        range.setEnd(...pointAt(nodes, hit.index + hit[0].length));
        hits.add(range);
      }
    }
    CSS.highlights.set("hit", hits);
  };

  const apply = () => {
    const sought = phrases();
    const chosen = fields.slice(1).filter((choice) => choice.value);
    const shown = [];
    let total = 0;
    for (const { element, rows } of sections) {
      const before = shown.length;
      for (const row of rows) {
        const fits =
          chosen.every((choice) => (row.dataset[choice.name] ?? choice.value) === choice.value) &&
          sought.every((phrase) => wordsOf(row).some(({ text }) => text.search(phrase) >= 0));
        if (row.hidden === fits) row.hidden = !fits;
        if (fits) shown.push(row);
      }
      total += rows.length;
      element.hidden = shown.length === before;
    }
    for (const row of openedBySearch) row.open = false;
    openedBySearch.clear();
    for (const row of sought.length && shown.length <= FEW ? shown : []) {
      if (row.open === false) openedBySearch.add(Object.assign(row, { open: true }));
    }
    mark(shown, sought);
    form.querySelector("output").textContent =
      `${shown.length.toLocaleString("en")} of ${total.toLocaleString("en")}`;
    document.getElementById("nothing").hidden = shown.length > 0;
  };

  const save = () => {
    const state = new URLSearchParams(fields.filter((f) => f.value).map((f) => [f.name, f.value]));
    const open = foldable.filter((row) => row.open && !openedBySearch.has(row)).map((row) => row.dataset.id);
    if (open.join("\n") !== openAtFirst.join("\n")) {
      for (const id of open.length ? open : [""]) state.append("open", id);
    }
    if (pointed?.open) state.set("row", pointed.dataset.id);
    history.replaceState(history.state, "", state.size ? `#${state}` : location.href.split("#")[0]);
  };
  const restore = () => {
    const state = new URLSearchParams(location.hash.slice(1));
    for (const field of fields) {
      field.value = state.get(field.name) ?? "";
      if (field.selectedIndex < 0) field.value = "";
    }
    const open = new Set(state.has("open") ? state.getAll("open") : openAtFirst);
    openedBySearch.clear();
    pointTo(foldable.find((row) => row.dataset.id === (state.get("row") ?? state.getAll("open").at(-1))));
    for (const row of foldable) row.open = row === pointed || open.has(row.dataset.id);
    apply();
    pointed?.scrollIntoView();
  };
  const change = () => {
    apply();
    save();
  };

  const copyLink = async (button) => {
    pointTo(button.closest(".row"));
    save();
    const link = new URL(`#${new URLSearchParams({ row: pointed.dataset.id })}`, location.href);
    try {
      await navigator.clipboard.writeText(link);
      button.textContent = "Link copied";
    } catch {
      button.textContent = "Copy it from the address bar";
    }
  };

  form.addEventListener("input", change);
  form.addEventListener("submit", (event) => event.preventDefault());
  // Only a person's own opening is saved; `toggle` would also fire for the script's.
  document.addEventListener("click", (event) => {
    const row = event.target.closest(".row > summary")?.parentElement;
    if (row) {
      openedBySearch.delete(row);
      pointTo(row.open ? undefined : row);
      setTimeout(save);
    }
    if (event.target.matches("[data-copy]")) copyLink(event.target);
  });
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/" && !event.target.closest("input, textarea")) {
      event.preventDefault();
      search.focus();
    } else if (event.key === "Escape") {
      form.reset();
      change();
    }
  });
  addEventListener("hashchange", restore);
  form.hidden = false;
  restore();
}
