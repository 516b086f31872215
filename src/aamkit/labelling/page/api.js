/** Requests to the server. Addresses are relative, so each carries the token. */

/** A request that failed. Its status is 0 if the server could not be reached. */
export class Failure extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether this page's server is no longer there. */
  get gone() {
    return this.status === 0 || this.status === 403;
  }
}

/** @typedef {{[name: string]: string | number | boolean}} Query */

/** @param {string} path @param {Query} query */
export function address(path, query) {
  return `${path}?${new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]))}`;
}

/** @param {string} url @param {RequestInit} [options] */
export async function request(url, options) {
  const reply = await fetch(url, options).catch(() => {
    throw new Failure(0, "The server cannot be reached.");
  });
  if (!reply.ok) throw new Failure(reply.status, await reply.text());
  return reply;
}

/** @param {string} path @param {Query} [query] */
export async function get(path, query = {}) {
  return (await request(address(path, query))).json();
}

/** @param {string} path @param {object} [body] */
export async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
