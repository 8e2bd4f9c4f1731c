"use strict";
// Pages, filters and searches the tables. Text reaches the page only as text nodes.
const PAGE = 15;
const PRINTED = 500;
const UNFOLDED = 10;
const TYPING_MS = 200;
const POLL_MS = 1000;
const tables = new Map();
const count = (n) => n.toLocaleString("en");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// The viewer's search folds text in the same way.
function fold(text) {
  return text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "")
    .replaceAll("ß", "ss").replaceAll("ς", "σ").replaceAll("_", " ");
}

const wordsOf = (query) => fold(query).split(/\s+/).filter(Boolean);

function markHits(node, words) {
  if (!words.some((word) => fold(node.data).includes(word))) return false;
  // Folding changes lengths, so each folded unit remembers which letter it came from.
  const letters = node.data.match(/[^][\u0300-\u036f]*/gu), parts = letters.map(fold);
  const owners = parts.flatMap((part, at) => Array(part.length).fill(at)), folded = parts.join("");
  const hits = new Set(), pieces = [];
  for (const word of words) {
    for (let at = folded.indexOf(word); at >= 0; at = folded.indexOf(word, at + word.length)) {
      for (const owner of owners.slice(at, at + word.length)) hits.add(owner);
    }
  }
  letters.forEach((letter, at) => {
    if (pieces.at(-1)?.isHit !== hits.has(at)) pieces.push({ isHit: hits.has(at), text: "" });
    pieces.at(-1).text += letter;
  });
  node.replaceWith(element("span", "",
    ...pieces.map(({ isHit, text }) => isHit ? element("mark", "", text) : text)));
  return true;
}

// Also opens the texts of a row that is alone, or whose hit is in them.
function highlight(body, words) {
  const walker = document.createTreeWalker(body, NodeFilter.SHOW_TEXT), nodes = [];
  while (words.length && walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes.filter((each) => !each.parentElement.closest("summary, figcaption"))) {
    const folded = node.parentElement.closest("details");
    if (markHits(node, words) && folded) folded.open = true;
  }
  const alone = body.rows.length === 2 && body.querySelector(".texts details");
  if (alone) alone.open = true;
}

function rowsOf([name, [tone, label, note, cells], aside, texts]) {
  const small = (text) => text && element("small", "", text);
  const row = element("tr", "",
    element("td", "", element("bdi", "", name), small(aside)),
    element("td", "", element("span", `badge ${tone}`, label), small(note)),
    ...cells.map((cell) => element("td", "findings", cell)));
  if (!texts) return [row];
  const panes = Object.entries(texts).map(([title, text]) => element("figure", "",
    element("figcaption", "", title), Object.assign(element("pre", "", text), { dir: "auto" })));
  const folded = element("details", "",
    element("summary", "", Object.keys(texts).join(" · ")), element("div", "panes", ...panes));
  return [row, element("tr", "texts", Object.assign(element("td", "", folded), { colSpan: 4 }))];
}

// Each filter's state is in the history's entry, so that Back restores controls and rows alike.
const recalled = (id) => history.state?.[id] ?? {};
const remember = (id, state, how = "replaceState") =>
  history[how]({ ...history.state, [id]: state }, "");

function embeddedTable(section) {
  const part = (selector) => section.querySelector(selector);
  const { rows, looks } = JSON.parse(part("script").textContent), haystacks = new Map();
  for (const row of rows) if (typeof row[1] === "number") row[1] = looks[row[1]];
  const isBad = (row) => row[1][0] === "bad";
  const ordered = rows.filter(isBad).concat(rows.filter((row) => !isBad(row)));
  const search = part("input"), choice = part("select");
  const [previous, next] = section.querySelectorAll(".pager button");
  let matching = ordered, state = {};

  function haystack(row) {
    const [name, [, label, note, cells], , texts] = row;
    if (!haystacks.has(row)) {
      haystacks.set(row, fold([name, label, note, ...cells, ...Object.values(texts ?? {})].join("\n")));
    }
    return haystacks.get(row);
  }

  function draw(from = state.start ?? 0, size = PAGE) {
    const shown = matching.slice(from, from + size);
    part("tbody").replaceChildren(...shown.flatMap(rowsOf));
    highlight(part("tbody"), state.only ? [] : wordsOf(state.query ?? ""));
    const filtered = matching.length < rows.length ? `, filtered from ${count(rows.length)}` : "";
    part("[role=status]").textContent = shown.length
      ? `${count(from + 1)} to ${count(from + shown.length)} of ${count(matching.length)}${filtered}`
      : "Nothing matches.";
    previous.hidden = next.hidden = matching.length <= PAGE;
    previous.disabled = from === 0;
    next.disabled = from + size >= matching.length;
  }

  function show(wanted) {
    const { query = "", group = "", only = false } = (state = wanted), words = wordsOf(query);
    if (search.value !== query) search.value = query;
    choice.value = group;
    const id = fold(query.trim());
    const isNamed = ([name]) => fold(name) === id || fold(name).replace(/ #\d+$/, "") === id;
    matching = group ? ordered.filter((row) => row[1][4].includes(group)) : ordered;
    if (words.length) {
      const found = matching.filter((row) => words.every((word) => haystack(row).includes(word)));
      matching = found.filter(isNamed).concat(only ? [] : found.filter((row) => !isNamed(row)));
    }
    draw();
  }

  function change(wanted, how) {
    show(wanted);
    remember(section.id, wanted, how);
  }

  part("form").addEventListener("input", () => change({ query: search.value, group: choice.value }));
  previous.addEventListener("click", () => change({ ...state, start: state.start - PAGE }));
  next.addEventListener("click", () => change({ ...state, start: (state.start ?? 0) + PAGE }));
  addEventListener("popstate", () => history.state ? show(recalled(section.id)) : change(state));
  addEventListener("beforeprint", () => matching.length > PAGE && draw(0, PRINTED));
  addEventListener("afterprint", () => matching.length > PAGE && draw());
  part("form").hidden = false;
  show(recalled(section.id));
  return (link) => {
    remember(section.id, state);
    change({ query: link.case, group: link.show, only: Boolean(link.case) }, "pushState");
    section.scrollIntoView();
  };
}

// A file's overview: one box filters all its lists, and each shows its first rows until asked.
function overviewFilter(form) {
  const search = form.querySelector("input");
  const lists = [...document.querySelectorAll("[data-filtered]")].map((list) => {
    const textOf = (row) => (row.matches("details") ? row.firstElementChild : row).textContent;
    const rows = [...list.children].map((row) => [row, fold(`${list.dataset.filtered} ${textOf(row)}`)]);
    const more = element("button", "all"), none = element("p", "legend", "Nothing matches.");
    more.addEventListener("click", () => (more.hidden = true, list.classList.remove("brief")));
    (list.closest("table") ?? list).after(more, none);
    return (words) => {
      let found = 0;
      for (const [row, text] of rows) {
        row.hidden = !words.every((word) => text.includes(word));
        row.classList.toggle("surplus", !row.hidden && ++found > UNFOLDED);
      }
      list.classList.add("brief");
      more.textContent = `Show all ${count(found)}`;
      more.hidden = found <= UNFOLDED;
      none.hidden = found > 0;
    };
  });
  const apply = () => lists.forEach((filter) => filter(wordsOf(search.value)));
  search.addEventListener("input", () => (apply(), remember(form.id, { query: search.value })));
  search.value = recalled(form.id).query ?? "";
  form.hidden = false;
  apply();
}

async function fetchPage(address) {
  return new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
}

// In the viewer, the server filters. Its answer replaces the rows while the reader types.
function liveSearch(form) {
  const found = () => document.getElementById(form.dataset.swaps);
  const mark = () => found().querySelectorAll(".items tbody")
    .forEach((body) => highlight(body, wordsOf(form.elements.q.value)));
  let timer, newest;
  async function update() {
    const address = (newest = new URL(location.href));
    address.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    const page = await fetchPage(address), fresh = page.getElementById(form.dataset.swaps);
    if (address !== newest) return;
    history.replaceState(null, "", address);
    if (!fresh) return location.reload();
    found().replaceWith(fresh);
    // What the page says that it has verified must stay true of the new rows.
    document.getElementById("assurance").replaceWith(page.getElementById("assurance"));
    mark();
  }
  form.addEventListener("input", () => (clearTimeout(timer), timer = setTimeout(update, TYPING_MS)));
  form.querySelector("button").hidden = true;
  mark();
}

// Brings in what was still being checked, but never under the reader's hands.
async function awaitChecks() {
  if (document.getElementById("pending") && !document.hidden) {
    const address = location.href, page = await fetchPage(address);
    const fresh = page.getElementById("pending"), rows = page.getElementById("found");
    const isBusy = document.querySelector("input:focus, input:checked, #found details[open]");
    if (address === location.href) {
      if (!fresh && !isBusy) return location.reload();
      const ready = element("p", "notice none", "The checks are done. Reload the page to see them.");
      document.getElementById("pending")?.replaceWith(fresh ?? ready);
      if (rows && !isBusy && !location.search) document.getElementById("found")?.replaceWith(rows);
    }
  }
  setTimeout(awaitChecks, POLL_MS);
}

// A folded run's data is parsed only once the run is opened.
for (const data of document.querySelectorAll("script[type='application/json']")) {
  const section = data.closest("section"), folded = section.closest("details");
  const prepare = () => tables.has(section) || tables.set(section, embeddedTable(section));
  if (folded && !folded.open) folded.addEventListener("toggle", prepare);
  else prepare();
}
document.querySelectorAll("#filter").forEach(overviewFilter);
document.querySelectorAll("form[data-swaps]").forEach(liveSearch);
if (document.getElementById("assurance")) setTimeout(awaitChecks, POLL_MS / 2);

addEventListener("submit", (event) => event.target.hasAttribute("action") || event.preventDefault());

addEventListener("click", (event) => {
  const link = event.target.closest("a"), row = event.target.closest(".items tr:has(+ .texts)");
  if (row && !link && getSelection().isCollapsed) {
    row.nextElementSibling.querySelector("details").toggleAttribute("open");
  }
  const address = link?.getAttribute("href") ?? "";
  if (!address.startsWith("#")) return;
  const show = tables.get(link.closest("article")?.querySelector(".cases"));
  if (show && link.matches("[data-case], [data-show]")) {
    event.preventDefault();
    show(link.dataset);
  } else {
    const folded = document.getElementById(address.slice(1))?.closest("details");
    if (folded) Object.assign(folded, { open: true, hidden: false }).classList.remove("surplus");
  }
});
