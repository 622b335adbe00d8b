// Live updates: the server sends the changed elements, and this script merges them into the DOM.

const main = getElement("main");
const staleTimeoutMs = 10000, minReloadIntervalMs = 3000;
let eventSource, lastEventAt = Date.now(), reloadTimer, reloadedAt = 0, reloadCount = 0, selectedCategory = "";

// Constructing an Intl.DateTimeFormat is slow, so each is created on first use.
function createFormatter(options) {
  let cachedFormatter;
  return { format: (time) => (cachedFormatter ??= new Intl.DateTimeFormat(undefined, options)).format(time) };
}
const hourAndMinute = { hour: "numeric", minute: "2-digit" }, dayAndMonth = { day: "numeric", month: "short" };
const formatters = {
  clock: createFormatter(hourAndMinute),
  time: createFormatter(hourAndMinute),
  weekday: createFormatter({ weekday: "short", ...hourAndMinute }),
  date: createFormatter({ ...dayAndMonth, ...hourAndMinute }),
  year: createFormatter({ year: "numeric", ...dayAndMonth, ...hourAndMinute }),
  exact: createFormatter({ ...dayAndMonth, ...hourAndMinute, second: "2-digit" }),
};

function formatTime(time, style) {
  const offsetSeconds = (time - Date.now()) / 1000, seconds = Math.abs(offsetSeconds);
  if (style === "deadline") style = new Date(time).toDateString() === new Date().toDateString() ? "time" : "date";
  if (style === "clock" && seconds > 18 * 3600) style = seconds > 6 * 86400 ? "date" : "weekday";
  if (["date", "exact"].includes(style) && new Date(time).getFullYear() !== new Date().getFullYear()) style = "year";
  if (style !== "relative") return formatters[style].format(time);
  if (seconds < 5) return "just now";
  const [unitSeconds, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([unitSeconds]) => seconds >= unitSeconds);
  const durationText = `${Math.floor(seconds / unitSeconds)} ${unit}`;
  return offsetSeconds > 0 ? `in ${durationText}` : `${durationText} ago`;
}

function updateTimeElements(root, selector = "[data-as]") {
  for (const element of root.querySelectorAll(selector)) {
    const text = formatTime(Date.parse(element.getAttribute("datetime")), element.dataset.as);
    if (element.textContent !== text) element.textContent = text;
  }
}

// mergeNode updates currentNode to equal newNode. It preserves focus, input values, scroll position and open details elements.
function mergeNode(currentNode, newNode) {
  if (currentNode.nodeType !== Node.ELEMENT_NODE) {
    if (currentNode.data !== newNode.data) currentNode.data = newNode.data;
    return;
  }
  if (currentNode.hasAttribute("data-keep") || currentNode.isEqualNode(newNode)) return;
  for (const name of currentNode.getAttributeNames()) {
    if (!newNode.hasAttribute(name) && name !== "open" && name !== "aria-busy") currentNode.removeAttribute(name);
  }
  for (const { name, value } of newNode.attributes) {
    if (currentNode.getAttribute(name) !== value) currentNode.setAttribute(name, value);
  }
  // Buttons are keyed by operation and arguments, so that a button never changes its action just before a click.
  const getKey = (node) => node.id || (node.dataset?.op ?? "") + (node.dataset?.args ?? "");
  const newKeys = new Set([...newNode.children].map(getKey)), childrenByKey = new Map();
  for (const child of [...currentNode.children].filter(getKey)) {
    if (newKeys.has(getKey(child))) childrenByKey.set(getKey(child), child);
    else child.remove();
  }
  let cursor = currentNode.firstChild;
  for (const child of Array.from(newNode.childNodes)) {
    const key = getKey(child);
    while (cursor && childrenByKey.has(key) && !getKey(cursor)) cursor = removeAndAdvance(cursor);
    const match = key ? childrenByKey.get(key) : cursor && !getKey(cursor) && cursor.nodeName === child.nodeName ? cursor : null;
    childrenByKey.delete(key);
    if (match && match === cursor) cursor = cursor.nextSibling;
    else currentNode.insertBefore(match ?? child, cursor);
    if (match) mergeNode(match, child);
  }
  while (cursor) cursor = removeAndAdvance(cursor);
}

function removeAndAdvance(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function parseHTML(html) {
  const parsedDocument = new DOMParser().parseFromString(html, "text/html");
  updateTimeElements(parsedDocument);
  return parsedDocument;
}

function handleEvent({ data, lastEventId }) {
  lastEventAt = Date.now();
  main.dataset.version = lastEventId;
  for (const newNode of data ? [...parseHTML(data).body.children] : []) {
    const currentNode = getElement(newNode.id);
    if (newNode.id === "stamp" && currentNode?.dataset.stamp !== newNode.dataset.stamp) scheduleReload();
    else if (currentNode) mergeNode(currentNode, newNode);
  }
  if (data) filterTiles();
  updateConnectionStatus();
}

// openEventStream keeps no connection open while the page is hidden, because a browser allows only six per host.
function openEventStream() {
  eventSource?.close();
  if (document.hidden) return;
  eventSource = new EventSource(`/live?${new URLSearchParams({ view: main.dataset.view, since: main.dataset.version })}`);
  eventSource.onmessage = handleEvent;
  eventSource.onerror = ({ target }) => {
    target.close();
    scheduleReload();
  };
}

// scheduleReload fetches the page and merges it. Each fetch adds an action log entry, so minReloadIntervalMs limits the rate.
function scheduleReload(isImmediate) {
  if (reloadTimer && !isImmediate) return;
  clearTimeout(reloadTimer);
  reloadTimer = setTimeout(async () => {
    const reloadNumber = ++reloadCount;
    reloadTimer = null;
    reloadedAt = Date.now();
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
      if (response.status === 401 || response.status === 404) return location.reload();
      if (!response.ok) return scheduleReload();
      const newDocument = parseHTML(await response.text());
      if (reloadNumber !== reloadCount) return;
      mergeNode(main, newDocument.getElementById("main"));
      mergeNode(getElement("badge"), newDocument.getElementById("badge"));
      filterTiles();
      openEventStream();
    } catch {
      scheduleReload();
    }
  }, isImmediate ? 0 : Math.max(300, reloadedAt + minReloadIntervalMs - Date.now()));
}

function updateConnectionStatus() {
  const age = Date.now() - lastEventAt, isStale = age > staleTimeoutMs;
  getElement("age").textContent = isStale ? `No news since ${formatTime(lastEventAt, "clock")}` : `Live · ${Math.floor(age / 1000)} s`;
  getElement("age").className = isStale ? "bad" : "good";
  getElement("stale").hidden = !isStale;
  getElement("clock").textContent = formatters.clock.format();
  return isStale;
}

function filterTiles() {
  if (!getElement("search")) return;
  const query = getElement("search").value.trim().toLowerCase();
  for (const button of main.querySelectorAll("[data-filter]")) button.ariaPressed = button.dataset.filter === selectedCategory;
  for (const group of main.querySelectorAll(".group")) {
    const isGroupMatch = group.querySelector("h2").textContent.toLowerCase().includes(query);
    for (const tile of group.querySelectorAll(".tile")) {
      const isCategoryMatch = !selectedCategory || tile.dataset.kind === selectedCategory || (selectedCategory === "busy" && "working" in tile.dataset);
      const isHidden = !isCategoryMatch || !(isGroupMatch || tile.title.toLowerCase().includes(query));
      if (tile.hidden !== isHidden) tile.hidden = isHidden;
    }
    group.toggleAttribute("hidden", !group.querySelector(".tile:not([hidden])"));
  }
  getElement("no-match").hidden = Boolean(main.querySelector(".group:not([hidden])"));
}

// scaleToViewport reduces the font size in TV mode until the page fits, down to a minimum that is legible at a distance.
function scaleToViewport() {
  for (let fontSizeVw = 1; fontSizeVw > 0.62; fontSizeVw -= 0.06) {
    document.body.style.fontSize = `max(12px, ${fontSizeVw}vw)`;
    if (main.getBoundingClientRect().height + main.offsetTop <= innerHeight + 30) return;
  }
}

function pollCamera(image) {
  const caption = image.nextElementSibling;
  const scheduleNextFrame = () => setTimeout(() => (document.hidden ? scheduleNextFrame() : (image.src = `${image.src.split("?")[0]}?${Date.now()}`)), 3000);
  const handleLoadEnd = () => {
    image.hidden = image.naturalWidth === 0;
    caption.textContent = image.hidden ? "The camera is not answering" : formatters.exact.format();
    scheduleNextFrame();
  };
  image.onload = image.onerror = handleLoadEnd;
  if (image.complete) handleLoadEnd();
}

if (main.dataset.view) {
  updateTimeElements(document);
  filterTiles();
  openEventStream();
  main.querySelectorAll("[data-camera]").forEach(pollCamera);
  setInterval(() => {
    if (document.hidden) return;
    // A half-open connection raises no error event.
    if (updateConnectionStatus() && Date.now() - reloadedAt > staleTimeoutMs) scheduleReload();
    updateTimeElements(document, '[data-as="relative"]');
  }, 1000);
  document.addEventListener("visibilitychange", openEventStream);
  main.addEventListener("input", filterTiles);
  main.addEventListener("click", ({ target }) => {
    const category = target.closest("[data-filter]")?.dataset.filter;
    if (!category) return;
    selectedCategory = category === selectedCategory ? "" : category;
    filterTiles();
  });
  if (document.body.classList.contains("tv")) {
    const isAtBottom = () => scrollY + innerHeight >= document.documentElement.scrollHeight - 48;
    const scrollToNextPage = () => scrollTo({ top: isAtBottom() ? 0 : scrollY + (innerHeight - getElement("attention").offsetHeight) * 0.7, behavior: "smooth" });
    scaleToViewport();
    addEventListener("resize", scaleToViewport);
    setInterval(() => { scaleToViewport(); scrollToNextPage(); }, 12000);
  }
}
