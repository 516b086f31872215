/** Shows the server's newest frame, for as long as it runs. */

const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("frame"));
const caption = /** @type {HTMLElement} */ (document.getElementById("caption"));

try {
  for (let seen = "0"; ; ) {
    const reply = await fetch(`frame?seen=${seen}`);
    if (!reply.ok) break;
    if (reply.status === 204) continue;
    const frame = await createImageBitmap(await reply.blob());
    [canvas.width, canvas.height] = [frame.width, frame.height];
    canvas.getContext("2d")?.drawImage(frame, 0, 0);
    frame.close();
    seen = reply.headers.get("x-count") ?? seen;
    caption.textContent = decodeURIComponent(reply.headers.get("x-caption") ?? "");
  }
} catch {
  // The server has stopped, which the caption says.
}
caption.textContent = "The stream has ended.";

export {};
