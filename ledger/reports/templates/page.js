"use strict";
// Pages and filters the case tables. Text reaches the page only as text nodes.
const PAGE = 15;
const PRINTED = 500;
const tables = new Map();

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function rowsOf([name, [passed, fixture, findings, level, gap], latency, texts]) {
  const small = (text) => text && element("small", "", text);
  const disclosed = Object.entries(texts ?? {}).map(([kind, text]) =>
    element("details", "",
      element("summary", "", kind[0].toUpperCase() + kind.slice(1)), element("pre", "", text)));
  const row = element("tr", "",
    element("td", "", name, small(fixture && "fixture, not sent to the model"),
      small(latency != null && `${Math.round(latency)} ms`)),
    element("td", "",
      element("span", passed ? "badge good" : "badge bad", passed ? "Passed" : "Failed")),
    element("td", "", element("div", "findings", findings)),
    element("td", "", level, small(gap)));
  if (!disclosed.length) return [row];
  const wide = Object.assign(element("td", "", ...disclosed), { colSpan: 4 });
  return [row, element("tr", "texts", wide)];
}

function caseTable(section) {
  const part = (selector) => section.querySelector(selector);
  const { rows, results } = JSON.parse(part("script").textContent);
  for (const row of rows) if (typeof row[1] === "number") row[1] = results[row[1]];
  const ordered = rows.filter((row) => !row[1][0]).concat(rows.filter((row) => row[1][0]));
  const search = part("input"), choice = part("select");
  const [previous, next] = section.querySelectorAll("button");
  let matching = ordered, start = 0;

  function draw(from = start, size = PAGE) {
    const shown = matching.slice(from, from + size), count = (n) => n.toLocaleString("en");
    part("tbody").replaceChildren(...shown.flatMap(rowsOf));
    const filtered = matching.length < rows.length ? `, filtered from ${count(rows.length)}` : "";
    part("[role=status]").textContent = shown.length
      ? `${count(from + 1)} to ${count(from + shown.length)} of ${count(matching.length)}${filtered}`
      : "No case matches.";
    previous.hidden = next.hidden = matching.length <= PAGE;
    previous.disabled = from === 0;
    next.disabled = from + size >= matching.length;
  }

  function filter(exact) {
    const query = search.value.trim().toLowerCase(), gate = Number(choice.value);
    const has = (text) => text.toLowerCase().includes(query);
    const chosen = { all: () => true, failed: (r) => !r[0], passed: (r) => r[0] }[choice.value]
      ?? ((result) => result[5].includes(gate));
    const found = ([name, result, , texts]) => exact
      ? name === exact || name.startsWith(`${exact} #`)
      : !query || has(name) || has(result[2]) || Object.values(texts ?? {}).some(has);
    matching = ordered.filter((row) => chosen(row[1]) && found(row));
    draw(start = 0);
  }

  search.addEventListener("input", () => filter());
  choice.addEventListener("change", () => filter());
  previous.addEventListener("click", () => draw(start -= PAGE));
  next.addEventListener("click", () => draw(start += PAGE));
  addEventListener("beforeprint", () => matching.length > PAGE && draw(0, PRINTED));
  addEventListener("afterprint", () => matching.length > PAGE && draw());
  part(".controls").hidden = false;
  draw();
  return (link) => {
    search.value = link.case ?? link.cause ?? "";
    choice.value = link.gate ?? (link.cause ? "failed" : "all");
    filter(link.case);
    section.scrollIntoView();
  };
}

// A run's data is parsed only once the run is opened.
function prepare(article) {
  const section = article.querySelector(".cases:has(script)");
  if (section && !tables.has(article)) tables.set(article, caseTable(section));
}

for (const article of document.querySelectorAll("article")) {
  const folded = article.closest("details");
  if (folded && !folded.open) folded.addEventListener("toggle", () => prepare(article));
  else prepare(article);
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  const show = tables.get(link.closest("article"));
  if (show && link.matches("[data-case], [data-gate], [data-cause]")) {
    event.preventDefault();
    show(link.dataset);
  } else {
    const folded = document.getElementById(link.getAttribute("href").slice(1))?.closest("details");
    if (folded) folded.open = true;
  }
});
