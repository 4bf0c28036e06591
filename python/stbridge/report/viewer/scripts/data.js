// Decodes the data that packing.py encodes.
/* exported decodeStrings, decodeArray, loadGeneLayer, loadLayer, loadSection */

const ARRAY_TYPES = { B: Uint8Array, H: Uint16Array, I: Uint32Array, f: Float32Array };
const MISSING_COLOR = "#d9d9d9";

function decompress(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate-raw")));
}

async function decodeArray(packed) {
  return new ARRAY_TYPES[packed[0]](await decompress(packed.slice(1)).arrayBuffer());
}

function decodeStrings(packed) {
  return decompress(packed).json();
}

async function decodeIndices(packedGaps) {
  const indices = Uint32Array.from(await decodeArray(packedGaps));
  for (let index = 1; index < indices.length; index++) indices[index] += indices[index - 1];
  return indices;
}

/** Adds `points`, the indices into every layer, and their `x` and `y`. The y axis points up. */
async function loadSection(section) {
  const [points, x, y] = await Promise.all([
    decodeIndices(section.gaps),
    decodeArray(section.x),
    decodeArray(section.y),
  ]);
  return {
    ...section,
    points,
    x: new Float64Array(x).map((value) => value * section.step),
    y: new Float64Array(y).map((value) => -value * section.step),
  };
}

function formatNumber(value) {
  return value.toLocaleString("en-US", { maximumFractionDigits: 2 });
}

function createColorScale(colormap, [low, high], getValue) {
  const getColorIndex = (point) => {
    const value = getValue(point);
    if (Number.isNaN(value)) return 0;
    return 1 + Math.max(0, Math.min(255, Math.floor((256 * (value - low)) / (high - low))));
  };
  return {
    palette: [MISSING_COLOR, ...colormap],
    ticks: [low, (low + high) / 2, high].map(formatNumber),
    getColorIndex,
  };
}

/** A layer has a `palette`, and `getColorIndex` and `formatValue`, which take a point index. */
async function loadLayer(layer, colormaps) {
  const codes = await decodeArray(layer.codes);
  if (layer.labels) {
    const labels = ["no label", ...layer.labels];
    const names = labels.map(() => "");
    return {
      ...layer,
      labels,
      names,
      codes,
      isHidden: labels.map(() => false),
      palette: [MISSING_COLOR, ...layer.colors],
      getColorIndex: (point) => codes[point],
      formatValue: (point) => names[codes[point]] || labels[codes[point]],
    };
  }
  const getValue = (point) => (codes[point] ? layer.offset + (codes[point] - 1) * layer.step : NaN);
  return {
    name: layer.name,
    ...createColorScale(colormaps[layer.colormap], layer.limits, getValue),
    formatValue: (point) => (codes[point] ? formatNumber(getValue(point)) : "n/a"),
  };
}

async function loadGeneLayer([name, , , packedGaps, packedCounts], data) {
  const [points, entries, depths] = await Promise.all([
    decodeIndices(packedGaps),
    decodeArray(packedCounts),
    decodeArray(data.depths),
  ]);
  const counts = new Float32Array(data.pointCount);
  points.forEach((point, index) => (counts[point] = entries[index]));
  const getValue = (point) =>
    counts[point] ? Math.log1p((counts[point] * data.medianDepth) / depths[point]) : 0;
  // Most values of a rare gene are zero, so the upper limit ignores zeros.
  const sorted = Float32Array.from(points, getValue).sort();
  const limit = sorted[Math.round(0.99 * (sorted.length - 1))] ?? 1;
  return {
    name,
    isGene: true,
    unit: "log(1 + counts) at the median depth",
    ...createColorScale(data.colormaps.magma_r, [0, limit], getValue),
    formatValue: (point) =>
      `${formatNumber(getValue(point))} (count ${formatNumber(counts[point])})`,
  };
}
