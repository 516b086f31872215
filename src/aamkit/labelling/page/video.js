/** The slider under a video's frames, with a tick for each that is labelled, and playing them. */

import { find, make, part, sleep, write } from "./dom.js";
import { open } from "./navigation.js";
import { inTurn } from "./saving.js";
import { onUpdate, state, update } from "./state.js";

const slider = find("slider", HTMLInputElement);
/** The frame that the slider asks for. Those that it passes meanwhile are not fetched. */
let target = /** @type {number | null} */ (null);

/** @param {number} frame */
const openFrame = (frame) => state.image?.video && open(`${state.image.video.key}#${frame}`, {}, true);

slider.oninput = () => {
  const waiting = target !== null;
  target = slider.valueAsNumber;
  update({ playing: false });
  if (waiting) return;
  inTurn(async () => {
    try {
      for (let frame = -1; frame !== target; await openFrame(frame)) frame = target ?? 0;
    } finally {
      target = null;
      update();
    }
  });
};

let run = 0;

/** Play at the video's own speed, leaving out frames if they cannot be fetched as fast. */
export async function togglePlaying() {
  const video = state.image?.video;
  const own = ++run;
  update({ playing: !!video && !state.playing });
  if (!video) return;
  const [first, began] = [video.frame < video.frames - 1 ? video.frame : -1, performance.now()];
  for (let frame = first; state.playing && own === run; ) {
    await sleep(began + ((frame + 1 - first) * 1000) / video.rate - performance.now());
    frame = Math.max(frame + 1, first + Math.floor(((performance.now() - began) * video.rate) / 1000));
    await inTurn(() => state.playing && state.image?.video?.key === video.key && openFrame(Math.min(frame, video.frames - 1)));
    if (frame >= video.frames - 1) update({ playing: false });
  }
}

let ticked = "";

onUpdate(() => {
  const video = state.image?.video;
  part("video").hidden = !video;
  if (!video) return;
  slider.max = String(video.frames - 1);
  if (target === null) slider.valueAsNumber = video.frame;
  const places = (state.status?.labelled ?? []).map((frame) => `${(100 * frame) / Math.max(video.frames - 1, 1)}%`);
  if (ticked !== (ticked = places.join())) {
    const ticks = places.map(() => make("i"));
    ticks.forEach((tick, index) => (tick.style.left = places[index]));
    part("ticks").replaceChildren(...ticks);
  }
  write("frame", `Frame ${video.frame} of 0–${video.frames - 1}`);
  write("playing", state.playing ? "Pause" : "Play");
});
