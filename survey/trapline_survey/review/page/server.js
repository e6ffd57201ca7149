// Talking to `trapline review`.

// Each tab undoes only its own decisions, also after a reload. A duplicated tab is given a copy
// of the storage, so the name is kept there only while the page is away.
const tab = sessionStorage.tab ?? crypto.randomUUID();
sessionStorage.clear();
addEventListener("pagehide", () => (sessionStorage.tab = tab));

export const STOPPED =
  "trapline review has stopped, so nothing more can be saved. Your earlier decisions are safe. " +
  "Start it again, and open the address that it prints.";

async function request(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(STOPPED);
  if (response.ok) return response;
  const answer = await response.json();
  throw Object.assign(new Error(answer.error), { bursts: answer.bursts });
}

export const get = async (name) => (await request(`api/${name}`)).json();

export async function post(name, message = {}) {
  const headers = { "Content-Type": "application/json" };
  const body = JSON.stringify({ tab, ...message });
  return (await request(`api/${name}`, { method: "POST", headers, body })).json();
}

export const explainPicture = (address) =>
  request(address, { cache: "reload" }).then(
    () => "This file cannot be shown.",
    (error) => error.message,
  );
