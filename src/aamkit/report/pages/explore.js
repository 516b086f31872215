"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const GREEN = "rgb(60, 230, 190)";

function floats(text) {
  return new Float32Array(Uint8Array.from(atob(text), letter => letter.charCodeAt(0)).buffer);
}

// Calls `draw(context, values)` now, and whenever the section's form changes. Gives the sliders and that call.
function watch(section, draw, decimals) {
  const form = section.querySelector("form"), sliders = [...form.querySelectorAll("[type=range]")];
  const context = form.querySelector("canvas").getContext("2d");
  function redraw() {
    for (const slider of sliders) slider.nextElementSibling.textContent = slider.valueAsNumber.toFixed(decimals);
    draw(context, sliders.map(slider => slider.valueAsNumber));
  }
  form.addEventListener("input", redraw);
  form.addEventListener("reset", () => requestAnimationFrame(redraw));
  redraw();
  return [sliders, redraw];
}

function drawLandmarks(context, points) {
  context.strokeStyle = context.fillStyle = GREEN;
  context.lineWidth = 1.5;
  context.beginPath();
  for (const [a, b] of data.edges) {
    context.moveTo(...points[a]);
    context.lineTo(...points[b]);
  }
  context.stroke();
  for (const [x, y] of points) {
    context.beginPath();
    context.arc(x, y, points.length > 100 ? 2 : 3, 0, 2 * Math.PI);
    context.fill();
  }
  Object.assign(context, {font: "18px sans-serif", textAlign: "center", textBaseline: "middle", lineWidth: 3});
  Object.assign(context, {strokeStyle: "#141820", fillStyle: "white"});
  for (const [i, number, ...shift] of data.numbers) {
    const place = shift.map((share, k) => points[i][k] + share * context.canvas.width);
    context.strokeText(number, ...place);
    context.fillText(number, ...place);
  }
}

// Fills a triangle whose corners are the runs of x, y, red, green and blue that start at a, b and c.
function shadeTriangle(image, v, a, b, c) {
  const bx = v[b] - v[a], by = v[b + 1] - v[a + 1], cx = v[c] - v[a], cy = v[c + 1] - v[a + 1];
  const area = bx * cy - by * cx, pixels = image.data, side = image.width;
  if (!area) return;
  const low = k => Math.max(Math.ceil(Math.min(v[a + k], v[b + k], v[c + k])), 0);
  const high = k => Math.min(Math.max(v[a + k], v[b + k], v[c + k]), side - 1);
  const left = low(0), right = high(0), bottom = high(1);
  for (let y = low(1); y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      const dx = x - v[a], dy = y - v[a + 1], q = (dx * cy - dy * cx) / area, r = (dy * bx - dx * by) / area;
      if (Math.min(q, r, 1 - q - r) < -1e-4) continue;
      const at = 4 * (y * side + x);
      for (let k = 2; k < 5; k++) pixels[at + k - 2] = (1 - q - r) * v[a + k] + q * v[b + k] + r * v[c + k];
      pixels[at + 3] = 255;
    }
  }
}

// An object is a run of five numbers for each pixel of the patch and then each landmark, and modes add to it.
function exploreModes(section) {
  const mean = floats(data.mean), modes = data.modes.map(floats), box = section.querySelector("[type=checkbox]");
  const [sliders, redraw] = watch(section, (context, values) => {
    const object = mean.slice(), side = context.canvas.width, image = context.createImageData(side, side);
    values.forEach((value, m) => {
      if (value) for (let i = 0; i < object.length; i++) object[i] += value * modes[m][i];
    });
    for (let i = 0; i < object.length; i++) if (i % 5 < 2) object[i] = side * (0.5 + object[i]);
    for (const [a, b, c] of data.triangles) shadeTriangle(image, object, 5 * a, 5 * b, 5 * c);
    context.putImageData(image, 0, 0);
    const first = object.length - 5 * data.landmarks;
    const points = Array.from({length: data.landmarks}, (_, i) => object.slice(first + 5 * i, first + 5 * i + 2));
    if (box.checked) drawLandmarks(context, points);
  }, 1);
  section.querySelector("[type=button]").addEventListener("click", () => {
    const normal = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
    sliders.forEach((slider, m) => { slider.value = m < data.independent ? normal() : 0; });
    redraw();
  });
}

function exploreSolid(section) {
  const [sliders, redraw] = watch(section, (context, angles) => {
    const [[cy, sy], [cp, sp]] = angles.map(a => [Math.cos(a * Math.PI / 180), Math.sin(a * Math.PI / 180)]);
    const side = context.canvas.width;
    const points = data.solid.points.map(([x, y, z]) => {
      const depth = cp * z - sp * y;
      return [cy * x - sy * depth, cp * y + sp * z, sy * x + cy * depth].map(value => side * (0.5 + value));
    });
    const depthOf = corners => corners.reduce((sum, corner) => sum + corner[2], 0);
    const faces = data.solid.triangles.map(corners => corners.map(i => points[i])).sort((f, g) => depthOf(g) - depthOf(f));
    context.clearRect(0, 0, side, side);
    for (const [a, b, c] of faces) {
      const u = b.map((value, k) => value - a[k]), v = c.map((value, k) => value - a[k]);
      const normal = [0, 1, 2].map(k => u[(k + 1) % 3] * v[(k + 2) % 3] - u[(k + 2) % 3] * v[(k + 1) % 3]);
      const light = Math.abs(0.4 * normal[0] + 0.4 * normal[1] + 0.82 * normal[2]) / (Math.hypot(...normal) || 1);
      context.strokeStyle = context.fillStyle = `hsl(212, 22%, ${22 + 42 * light}%)`;
      context.beginPath();
      for (const corner of [a, b, c, a]) context.lineTo(...corner);
      context.fill();
      context.stroke();
    }
    drawLandmarks(context, points);
  }, 0);
  section.querySelector("canvas").addEventListener("pointermove", event => {
    if (!event.buttons) return;
    sliders[0].valueAsNumber += event.movementX;
    sliders[1].valueAsNumber -= event.movementY;
    redraw();
  });
}

exploreModes(document.getElementById("modes"));
if (data.solid) exploreSolid(document.getElementById("solid"));
