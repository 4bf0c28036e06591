// DOM utilities. Text is always added as text nodes, never parsed as HTML.
/* exported createElement, downloadCsv, formatCount, getElement, showMessage */

function getElement(name) {
  return document.getElementById(`map-${name}`);
}

function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

function showMessage(text) {
  getElement("message").textContent = text;
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** Quotes `text`, after an apostrophe if a spreadsheet would evaluate it. */
function formatCsvCell(text) {
  const escaped = /^\s*[=+@-]/.test(text) ? `'${text}` : text;
  return `"${escaped.replaceAll('"', '""')}"`;
}

function downloadCsv(fileName, header, rows) {
  const lines = [header.join(), ...rows.map((row) => row.map(formatCsvCell).join())];
  // Excel needs the byte order mark to read UTF-8.
  const blob = new Blob([`\uFEFF${lines.join("\n")}\n`], { type: "text/csv" });
  createElement("a", { href: URL.createObjectURL(blob), download: fileName }).click();
}
