/** The review screen: a page of small pictures from one list. */

/** @import {Tile} from "./types.js" */
import { get } from "./api.js";
import { cleared, counted, find, make, part, tell, write } from "./dom.js";
import { confirmed } from "./editing.js";
import { bounds, framing, wholeImage } from "./geometry.js";
import { drawObject } from "./marks.js";
import { openList, reload } from "./navigation.js";
import { drawPatch, thumbnail } from "./picture.js";
import { act, commitAll, inTurn } from "./saving.js";
import { missing, onUpdate, state, unplaced, update } from "./state.js";

const PAGE = 18;
/** Each list's title, what it holds, and what to say if it is empty. @type {{[list: string]: string[]}} */
const LISTS = {
  fitted: ["Fitted", "The model's fits, with the least likely point first. None is a label until you accept it.", "Press “Fit the rest” to get the model's fits here."],
  doubtful: ["To check", "Labels that look wrong to the model, and those that lack a new landmark.", "No label looks wrong."],
  accepted: ["Accepted", "Your labels, the newest first.", "No image is accepted yet."],
  drafts: ["In progress", "Saved, but not accepted, so not in the label file.", "No image is half done."],
  skipped: ["Skipped", "These are not offered again, fitted or exported.", "No image is skipped."],
  all: ["All", "Every image and video, in the order of their files.", "No name matches."],
};

const search = find("search", HTMLInputElement);
const shown = { list: "accepted", first: 0, total: 0, tiles: /** @type {Tile[]} */ ([]), drawn: 0, request: 0 };

/** @param {Tile} tile @param {number} index */
function card({ name, note }, index) {
  const onclick = () => inTurn(() => openList(shown.tiles.slice(index, shown.list === "all" ? index + 1 : PAGE).map(({ key }) => key)));
  return make("button", { className: "tile", title: `${name}\n${note}`, onclick }, make("canvas"), make("b", {}, name), make("span", {}, note));
}

/** @param {HTMLCanvasElement} canvas @param {Tile} tile */
async function paint(canvas, tile) {
  const box = bounds(tile.objects);
  const camera = framing(canvas, box ?? wholeImage(tile.size), box ? 0.2 : 0);
  const patch = await thumbnail(canvas, camera, tile);
  const context = cleared(canvas);
  if (patch) drawPatch(context, camera, patch);
  for (const object of tile.objects) drawObject(context, camera, object, { radius: 2.5 });
}

export async function showGallery(list = shown.list, first = list === shown.list ? shown.first : 0) {
  const request = ++shown.request;
  const page = await get("list", { list, first, count: PAGE, search: search.value });
  if (request !== shown.request) return;
  Object.assign(shown, { list, drawn: 0 }, page);
  update({ screen: "review", playing: false });
  [part("label").hidden, part("review").hidden] = [true, false];
  part("tiles").replaceChildren(...shown.tiles.map(card));
  const waiting = [...part("tiles").querySelectorAll("canvas").entries()];
  const painter = async () => {
    for (let next; request === shown.request && state.screen === "review" && (next = waiting.shift()); ) {
      await paint(next[1], shown.tiles[next[0]]);
      if (request === shown.request) shown.drawn += 1;
      update();
    }
  };
  Promise.all([painter(), painter()]);
}

/** @param {number} by */
export function turnPage(by) {
  const first = shown.first + by * PAGE;
  if (first >= 0 && first < shown.total) showGallery(shown.list, first);
}

/** The tiles that can be accepted as they are shown. */
const acceptable = () =>
  shown.tiles.filter(({ objects }) => objects.length && !missing(objects) && objects.every((object) => !unplaced(object).length));

const canAccept = () => ["fitted", "drafts"].includes(shown.list) && shown.drawn === shown.tiles.length && acceptable().length > 0;

export function acceptPage() {
  if (!canAccept()) return;
  const tiles = acceptable();
  shown.drawn = 0;
  act(async () => {
    const saved = await commitAll(tiles, ({ record, objects }) => ({ ...record, accepted: confirmed(objects), draft: null }));
    if (saved) tell(`Accepted ${counted(tiles.length, "image")}.`);
    await Promise.all([reload(), showGallery()]);
  });
}

const tabs = Object.keys(LISTS).map((list) => make("button", { id: `list-${list}`, onclick: () => showGallery(list, 0) }));
part("lists").append(...tabs);
search.oninput = () => showGallery(shown.list, 0);

onUpdate(() => {
  if (state.screen !== "review") return;
  for (const [list, [title]] of Object.entries(LISTS)) {
    write(`list-${list}`, `${title} ${(state.status?.counts[list] ?? 0).toLocaleString("en")}`);
    part(`list-${list}`).ariaPressed = String(list === shown.list);
  }
  const { first, total, tiles } = shown;
  write("about", LISTS[total || !search.value ? shown.list : "all"][total ? 1 : 2]);
  write("range", total ? `${first + 1}–${first + tiles.length} of ${total.toLocaleString("en")}` : "");
  write("accept-count", `Accept these ${acceptable().length}`);
  part("accept-page").hidden = !canAccept();
});
