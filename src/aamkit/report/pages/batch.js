"use strict";
const {specimens, outliers, plane} = JSON.parse(document.getElementById("data").textContent);
const FIRST_SHOWN = 9, MORE_SHOWN = 48;

function add(parent, tag, attributes = {}, text = "") {
  const child = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return child;
}

function addTile(parent, specimen, remark) {
  const figure = add(parent, "figure");
  if (specimen.picture) add(figure, "img", {src: specimen.picture, alt: ""});
  const caption = add(figure, "figcaption");
  add(caption, "b", {}, specimen.name);
  add(caption, "div", {}, remark);
}

function showGallery(section) {
  const tiles = section.querySelector(".tiles"), button = section.querySelector("button");
  function more(count) {
    const shown = tiles.childElementCount;
    for (const specimen of specimens.slice(shown, shown + count)) addTile(tiles, specimen, specimen.verdict);
    button.hidden = tiles.childElementCount === specimens.length;
  }
  button.addEventListener("click", () => more(MORE_SHOWN));
  more(FIRST_SHOWN);
}

// Draws the mean shape and its grid, moved by these scores on the modes.
function drawGrid(svg, scores) {
  const places = plane.mean.map((place, i) =>
    place.map((value, k) => scores.reduce((sum, score, m) => sum + score * plane.modes[m][i][k], value)));
  const corners = places.slice(plane.landmarks), line = (a, b) => `M${a}L${b}`;
  const across = corners.map((corner, i) => i % plane.columns ? line(corners[i - 1], corner) : "");
  const down = corners.slice(plane.columns).map((corner, i) => line(corners[i], corner));
  const [wide, tall] = [0, 1].map(k =>
    Math.max(0.08 - plane.mean[plane.landmarks][k], ...corners.map(corner => Math.abs(corner[k]) + 0.02)));
  svg.setAttribute("viewBox", `${-wide} ${-tall} ${2 * wide} ${2 * tall}`);
  svg.replaceChildren();
  add(svg, "path", {class: "mesh", d: [...across, ...down].join("")});
  add(svg, "path", {class: "edges", d: plane.edges.map(([a, b]) => line(places[a], places[b])).join("")});
  for (const [cx, cy] of places.slice(0, plane.landmarks)) add(svg, "circle", {cx, cy, r: 0.007});
  for (const [i, number, dx, dy] of plane.numbers) {
    add(svg, "text", {transform: `translate(${places[i][0] + dx} ${places[i][1] + dy}) scale(0.0025)`}, number);
  }
}

function showPlane(section) {
  const form = section.querySelector("form"), card = section.querySelector(".tiles");
  const scatter = section.querySelector(".scatter"), grid = section.querySelector(".grid");
  const placed = specimens.filter(specimen => specimen.scores), REACH = 14;
  const names = plane.shares.map((share, m) => `Mode ${m + 1} (${(100 * share).toFixed(0)}%)`);
  for (const select of [form.across, form.up]) names.forEach((name, m) => add(select, "option", {value: m}, name));
  form.up.value = 1;
  let axes, origin, scale, dots, ring, chosen;

  function choose(specimen, scores) {
    if (specimen && specimen !== chosen) {
      card.replaceChildren();
      addTile(card, specimen, [specimen.verdict, specimen.oddity].filter(Boolean).join("; "));
    }
    chosen = specimen ?? chosen;
    card.classList.toggle("faded", !specimen);
    const [cx, cy] = specimen ? dots[placed.indexOf(specimen)] : [-99, -99];
    ring.setAttribute("transform", `translate(${cx} ${cy})`);
    drawGrid(grid, (specimen?.scores ?? scores).map(score => score * form.gain.value));
  }

  // Both axes have one scale, so that distances on the page are distances between shapes.
  function draw() {
    axes = [Number(form.across.value), Number(form.up.value)];
    const [[x0, x1], [y0, y1]] = axes.map(m => [Math.min, Math.max].map(end =>
      placed.reduce((value, specimen) => end(value, specimen.scores[m]), 0)));
    scale = Math.min(540 / (x1 - x0), 400 / (y1 - y0));
    origin = [310 - scale * (x0 + x1) / 2, 220 + scale * (y0 + y1) / 2];
    dots = placed.map(({scores}) => [origin[0] + scale * scores[axes[0]], origin[1] - scale * scores[axes[1]]]);
    scatter.replaceChildren();
    add(scatter, "path", {class: "mesh", d: `M26 ${origin[1]}H595M${origin[0]} 5V434`});
    add(scatter, "text", {x: 310, y: 450}, names[axes[0]]);
    add(scatter, "text", {transform: "translate(10 220) rotate(-90)"}, names[axes[1]]);
    const decade = 10 ** Math.floor(Math.log10(130 / scale));
    const step = decade * ([5, 2].find(digit => digit * decade * scale <= 130) ?? 1);
    for (let count = -12; count <= 12; count++) {
      const x = origin[0] + count * step * scale, y = origin[1] - count * step * scale;
      const value = Number((count * step).toPrecision(2));
      if (count && x > 45 && x < 580) add(scatter, "text", {x, y: origin[1] + 9, class: "tick"}, value);
      if (count && y > 10 && y < 425) add(scatter, "text", {x: origin[0] - 18, y, class: "tick"}, value);
    }
    dots.forEach(([cx, cy], i) => {
      const kind = `${placed[i].manual ? "manual" : ""} ${placed[i].oddity ? "odd" : ""}`;
      add(scatter, "circle", {cx, cy, r: placed.length > 500 ? 2 : 3.5, class: kind});
    });
    ring = add(scatter, "circle", {r: 8, class: "ring"});
    choose(chosen ?? placed[0]);
  }

  function point(event) {
    const {x, y} = new DOMPoint(event.clientX, event.clientY).matrixTransform(scatter.getScreenCTM().inverse());
    const gaps = dots.map(([cx, cy]) => Math.hypot(cx - x, cy - y));
    const nearest = gaps.reduce((best, gap, i) => gap < gaps[best] ? i : best, 0), scores = plane.shares.map(() => 0);
    [scores[axes[0]], scores[axes[1]]] = [(x - origin[0]) / scale, (origin[1] - y) / scale];
    choose(gaps[nearest] < REACH ? placed[nearest] : null, scores);
  }

  form.addEventListener("input", draw);
  scatter.addEventListener("pointermove", point);
  scatter.addEventListener("pointerdown", point);
  draw();
}

showGallery(document.getElementById("gallery"));
if (plane) showPlane(document.getElementById("plane"));
for (const i of outliers) addTile(document.querySelector("#outliers .tiles"), specimens[i], specimens[i].oddity);
