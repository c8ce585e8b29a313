// Asks joinflow. Addresses are relative, so the page also works below a proxy's path prefix.

// Gives null if the server has nothing newer than what `parameters` say is known.
export async function ask(path, parameters = {}, signal = null) {
  // An address that holds a password cannot be fetched, and the browser remembers the password anyway.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  const response = await fetch(url, { signal }).catch(() => {
    throw new Error("joinflow has ended, or cannot be reached");
  });
  if (response.status === 204) return null;
  if (response.ok) return response.json();
  // A proxy answers with a page of its own.
  const isOwn = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Error((isOwn && (await response.text()).trim()) || `the server answered with status ${response.status}`);
}
