// The style and the script of the page. No text from a checkpoint ever goes into either.
#pragma once

#include <string_view>

namespace ckptest::detail::cli {

inline constexpr std::string_view kPageStyle = R"(
body { margin: 24px 28px; font: 14px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff }
h1 { margin: 0 0 8px; font-size: 20px; font-weight: 600 }
section + section { margin-top: 26px; padding-top: 20px; border-top: 1px solid #d0d7de }
summary { cursor: pointer }
h2, summary { margin: 22px 0 8px; font-size: 16px; font-weight: 600 }
h1 small { font-size: 14px; font-weight: 400; color: #59636e }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 1px 14px; margin: 0 }
dt, .none { color: #6e7781 }
dd { margin: 0; overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
pre, .name, caption, .map th { font: 12px/1.5 ui-monospace, "DejaVu Sans Mono", monospace }
.PASS, .FAIL, .ERROR { padding: 1px 9px; border-radius: 5px; color: #fff; font-size: 16px }
.PASS { background: #1a7f37 }
.FAIL { background: #cf222e }
.ERROR { background: #9a6700 }
dd :is(.PASS, .FAIL, .ERROR) { font-size: 12px }
pre { margin: 2px 0; white-space: pre-wrap }

.legend { display: flex; flex-wrap: wrap; gap: 6px; align-items: center; font-size: 12px }
.legend i { width: 14px; height: 14px; margin-left: 10px; border-radius: 2px }
.legend .ramp { width: 160px; margin: 0 }
.maps { display: flex; flex-wrap: wrap; gap: 14px 36px; align-items: start; margin-top: 10px }
.maps > div { max-width: 100%; overflow-x: auto }
caption { text-align: left; font-weight: 700; white-space: nowrap }
.map th { padding: 0 2px; color: #59636e; white-space: nowrap }
.map th[scope=row] { padding-right: 10px; text-align: right; color: inherit }
.map td { padding: 0; border: 1px solid #fff }
.map a { display: block; min-width: 16px; height: 20px; font-size: 11px; line-height: 20px;
  color: #1f2328; text-align: center; text-decoration: none }
.map.roomy a { min-width: 58px; padding: 0 3px }
.map a.dark { color: #fff }
.map a:hover { outline: 2px solid #1f2328; position: relative }
.same { background: #e6eaef }
.unpaired { background: #b6d7f2 }
.infinite { background: #1f2328 }

input { width: 280px; margin-bottom: 8px; padding: 4px 8px; font: inherit }
.tensors th { position: sticky; top: 0; background: #f6f8fa; text-align: left }
.tensors th, .tensors td { padding: 3px 10px; border-bottom: 1px solid #e6eaef; font-size: 13px }
.tensors td:not(.name, .note) { white-space: nowrap }
.tensors .name { min-width: 380px; font-size: 12px; overflow-wrap: anywhere }
.tensors .note { min-width: 260px; color: #59636e }
.tensors .note b { display: block; color: #9a6700 }
.tensors .figure { text-align: right }
.tensors .fails { color: #cf222e }
.tensors tr { scroll-margin-top: 40vh }
.tensors tr:target { background: #fff8c5 }
button { all: unset; cursor: pointer; font-weight: 600; white-space: nowrap }
button:focus-visible { outline: 2px solid #0969da }
[aria-sort=ascending] button::after { content: " \25B2" }
[aria-sort=descending] button::after { content: " \25BC" }
)";

inline constexpr std::string_view kPageScript = R"(
const collator = new Intl.Collator("en", {numeric: true});

function sortBy(table, rows, heads, column) {
  const head = heads[column];
  const numeric = head.classList.contains("figure");
  const before = head.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  heads.forEach(other => other.removeAttribute("aria-sort"));
  head.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const keyed = rows.map(row => {
    const cell = row.cells[column];
    return {row, key: numeric ? Number(cell.dataset.value) : cell.textContent};
  });
  const compare = numeric ? (a, b) => (a > b) - (a < b) : collator.compare;
  const blank = item => Number.isNaN(item.key) || item.key === "";
  keyed.sort((a, b) => blank(a) - blank(b) || compare(a.key, b.key) * (descending ? -1 : 1));
  table.tBodies[0].replaceChildren();
  keyed.forEach(item => table.tBodies[0].append(item.row));
}

for (const details of document.querySelectorAll("details")) {
  const table = details.querySelector("table");
  const rows = [...table.tBodies[0].rows];
  const heads = [...table.tHead.rows[0].cells];
  heads.forEach((head, i) => head.addEventListener("click", () => sortBy(table, rows, heads, i)));
  details.querySelector("input").addEventListener("input", event => {
    rows.forEach(row => row.hidden = !row.cells[0].textContent.includes(event.target.value));
  });
  details.parentNode.querySelector(".maps").addEventListener("click", () => details.open = true);
}
)";

}  // namespace ckptest::detail::cli
