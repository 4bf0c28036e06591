// Rasterization and hit tests, in the coordinates of a section.
/* exported findNearestIndex, isInsidePolygon, rasterizePoints */

/** The opaque "#rrggbb" `color` as a little-endian RGBA pixel. */
function toPixel(color) {
  const rgb = parseInt(color.slice(1, 7), 16);
  return 0xff000000 | ((rgb & 0xff) << 16) | (rgb & 0xff00) | (rgb >> 16);
}

/** RGBA pixels with a disk for each of `indices`. The first row is at `bounds.bottom`. */
function rasterizePoints({ section, indices, getColorIndex, palette, radius, bounds, shape }) {
  const [height, width] = shape;
  const pixels = new Uint32Array(height * width);
  const colors = Uint32Array.from(palette, toPixel);
  const xScale = width / (bounds.right - bounds.left);
  const yScale = height / (bounds.top - bounds.bottom);
  const pixelRadius = Math.max(radius * xScale, 0.71); // covers at least one pixel center
  for (const index of indices) {
    const x = (section.x[index] - bounds.left) * xScale - 0.5;
    const y = (section.y[index] - bounds.bottom) * yScale - 0.5;
    const color = colors[getColorIndex(index)];
    const lastRow = Math.min(y + pixelRadius, height - 1);
    for (let row = Math.max(Math.ceil(y - pixelRadius), 0); row <= lastRow; row++) {
      const halfWidth = Math.sqrt(pixelRadius ** 2 - (row - y) ** 2);
      const lastColumn = Math.min(x + halfWidth, width - 1);
      for (let column = Math.max(Math.ceil(x - halfWidth), 0); column <= lastColumn; column++) {
        pixels[row * width + column] = color;
      }
    }
  }
  return pixels;
}

/** The one of `indices` that is nearest to (x, y), or -1 if none is within `maxDistance`. */
function findNearestIndex(section, indices, x, y, maxDistance) {
  let nearest = -1;
  let minSquaredDistance = maxDistance ** 2;
  for (const index of indices) {
    const squaredDistance = (section.x[index] - x) ** 2 + (section.y[index] - y) ** 2;
    if (squaredDistance < minSquaredDistance)
      [nearest, minSquaredDistance] = [index, squaredDistance];
  }
  return nearest;
}

/** The even-odd rule, for the polygon with the vertices `xs` and `ys`. */
function isInsidePolygon(x, y, xs, ys) {
  let isInside = false;
  for (let end = 0, start = xs.length - 1; end < xs.length; start = end++) {
    if (ys[start] > y === ys[end] > y) continue;
    const fraction = (y - ys[start]) / (ys[end] - ys[start]);
    if (x < xs[start] + fraction * (xs[end] - xs[start])) isInside = !isInside;
  }
  return isInside;
}
