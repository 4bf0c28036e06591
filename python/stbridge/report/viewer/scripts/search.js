// Finds genes by symbol, name or id, from the search box and from elements with data-gene.
/* global formatCount, getElement, showMessage */
/* exported connectGeneSearch */

const MAX_SUGGESTIONS = 30;

function connectGeneSearch(data, showGene) {
  const genesByName = new Map();
  const addName = (name, gene) => genesByName.has(name) || genesByName.set(name, gene);
  // An exact match has priority over one that ignores case.
  for (const normalize of [(name) => name, (name) => name.toLowerCase()]) {
    for (const field of [0, 1, 2])
      for (const gene of data.genes) addName(normalize(gene[field]), gene);
  }
  const input = getElement("gene");

  function selectGene(name) {
    const gene = genesByName.get(name) ?? genesByName.get(name.toLowerCase());
    if (gene) return showGene(gene);
    showMessage(
      data.genes.length === data.geneCount
        ? `No gene is named “${name}”.`
        : `“${name}” is not among this report's ${formatCount(data.genes.length)} genes. Add it with ${data.genesOption}.`,
    );
  }

  input.addEventListener("input", (event) => {
    const query = input.value.trim().toLowerCase();
    // Choosing a suggestion has no inputType in Chromium, and this one in Firefox.
    if (query && [undefined, "insertReplacementText"].includes(event.inputType)) {
      return selectGene(input.value.trim());
    }
    const getOffset = ([symbol]) => symbol.toLowerCase().indexOf(query);
    const matches = data.genes.filter((gene) => getOffset(gene) >= 0);
    matches.sort((first, second) => getOffset(first) - getOffset(second));
    const options = matches.slice(0, MAX_SUGGESTIONS).map((gene) => {
      const name = genesByName.get(gene[0]) === gene ? gene[0] : gene[1];
      return new Option(gene[0], name);
    });
    getElement("gene-options").replaceChildren(...options);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && input.value.trim()) selectGene(input.value.trim());
  });
  input.placeholder = `Search ${formatCount(data.genes.length)} genes`;

  for (const element of document.querySelectorAll("[data-gene]")) {
    element.classList.toggle("map-gene-link", genesByName.has(element.dataset.gene));
  }
  document.addEventListener("click", (event) => {
    const name = event.target.closest("[data-gene]")?.dataset.gene;
    if (name === undefined) return;
    input.value = name;
    selectGene(name);
    document.getElementById("map").scrollIntoView();
  });
}
