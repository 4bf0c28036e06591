// Sorts a table by a click on a header, and filters its rows by the text of a search field.
(() => {
  "use strict";

  const MIN_FILTER_ROWS = 9;
  const COMPARISON_PATTERN = /^(.*?)\s*(<=|>=|<|>)\s*([-+]?[\d.]+(?:e[-+]?\d+)?)(%?)$/;
  const COMPARISONS = {
    "<": (value, limit) => value < limit,
    "<=": (value, limit) => value <= limit,
    ">": (value, limit) => value > limit,
    ">=": (value, limit) => value >= limit,
  };
  const collator = new Intl.Collator(undefined, { numeric: true });

  function normalizeText(text) {
    return text.normalize("NFKC").toLowerCase().trim();
  }

  // The unrounded number in `cell`, or NaN if it is missing. Python writes infinity as "inf".
  function parseNumber(cell) {
    return parseFloat(cell.dataset.value.replace("inf", "Infinity"));
  }

  // Missing values come last in both directions. `sign` is 1 for ascending and -1 for descending.
  function sortRows(rows, columnIndex, isNumeric, sign) {
    return rows.toSorted((firstRow, secondRow) => {
      const [first, second] = [firstRow.cells[columnIndex], secondRow.cells[columnIndex]];
      if (!first.dataset.value || !second.dataset.value) {
        return Number(!first.dataset.value) - Number(!second.dataset.value);
      }
      const difference = isNumeric
        ? parseNumber(first) - parseNumber(second) || 0
        : collator.compare(first.dataset.value, second.dataset.value);
      return sign * difference;
    });
  }

  // Clicks cycle through both directions and the original order. Numbers start with the largest.
  function addSorting(table, headers, rows) {
    for (const [columnIndex, header] of headers.entries()) {
      const isNumeric = header.classList.contains("number");
      const directions = isNumeric ? ["descending", "ascending"] : ["ascending", "descending"];
      const button = document.createElement("button");
      button.type = "button";
      button.className = "sort";
      button.append(...header.childNodes);
      header.append(button);
      button.addEventListener("click", () => {
        const direction = directions[directions.indexOf(header.getAttribute("aria-sort")) + 1];
        headers.forEach((other) => other.removeAttribute("aria-sort"));
        if (direction) header.setAttribute("aria-sort", direction);
        const sign = direction === "ascending" ? 1 : -1;
        const sorted = direction ? sortRows(rows, columnIndex, isNumeric, sign) : rows;
        table.tBodies[0].replaceChildren(...sorted);
      });
    }
  }

  // A predicate of a row for one `term`: "column = text", "column < number", or text in any cell.
  function parseTerm(term, headers) {
    const findColumn = (prefix) =>
      prefix ? headers.findIndex((header) => normalizeText(header.textContent).startsWith(prefix)) : -1;
    const [, name, operator, number, percent] = COMPARISON_PATTERN.exec(term) ?? [];
    const numberIndex = findColumn(name);
    if (numberIndex >= 0) {
      const limit = Number(number) / (percent ? 100 : 1);
      return (row) => COMPARISONS[operator](parseNumber(row.cells[numberIndex]), limit);
    }
    const [, prefix, expected] = /^(.*?)\s*=\s*(.+)$/.exec(term) ?? [];
    const textIndex = findColumn(prefix);
    if (textIndex >= 0) {
      return (row) => normalizeText(row.cells[textIndex].textContent) === expected;
    }
    const textCells = (row) => [...row.cells].filter((cell) => !cell.classList.contains("number"));
    return (row) => textCells(row).some((cell) => normalizeText(cell.textContent).includes(term));
  }

  function addFilter(table, headers, rows) {
    const [bar, input, status] = ["div", "input", "output"].map((tag) => document.createElement(tag));
    const numberHeader = headers.findLast((header) => header.classList.contains("number"));
    const example = numberHeader?.textContent === "q-value" ? ", or q-value < 0.01" : "";
    bar.className = "table-filter";
    input.type = "search";
    input.placeholder = `Filter: text, or ${headers[0].textContent} = …${example}`;
    input.title = "Text, COLUMN = TEXT or COLUMN > NUMBER. Separate several conditions with commas.";
    input.setAttribute("aria-label", "Filter the table's rows");
    const applyFilter = () => {
      const terms = input.value.split(",").map(normalizeText).filter(Boolean);
      const predicates = terms.map((term) => parseTerm(term, headers));
      for (const row of rows) row.hidden = !predicates.every((isMatch) => isMatch(row));
      const visibleCount = rows.filter((row) => !row.hidden).length;
      status.textContent = terms.length
        ? `${visibleCount} of ${rows.length} rows match “${input.value.trim()}”`
        : `${rows.length} rows`;
    };
    input.addEventListener("input", applyFilter);
    applyFilter();
    bar.append(input, status);
    table.parentElement.before(bar);
  }

  for (const table of document.querySelectorAll(".table > table")) {
    const headers = [...table.tHead.rows[0].cells];
    const rows = [...table.tBodies[0].rows];
    if (rows.length > 1) addSorting(table, headers, rows);
    if (rows.length >= MIN_FILTER_ROWS) addFilter(table, headers, rows);
  }
})();
