// Keeps the page current, and says so when it is not. It asks for this page's URL and nothing else.
const EVERY = 5000, GIVE_UP_AFTER = 30000, OLD_AFTER = 20000;
const byId = (id) => document.getElementById(id);
let shownAt = Date.now(), paused = false, failed = false, timer;

function showAge() {
  const age = Date.now() - shownAt, isOld = failed || age > OLD_AFTER;
  const seconds = Math.round(age / 1000);
  const why = paused ? "Paused." : failed ? "The extender does not answer." : "Not refreshed.";
  const ago = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  document.body.classList.toggle("old", isOld);
  byId("old").textContent = isOld ? `${why} This page is ${ago} old.` : "";
}

function swap(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html"), old = byId("live");
  const live = fresh.getElementById("live");
  if (!live) throw new Error("the answer is not a status page");
  // What the reader has opened stays open, and the keyboard keeps its place.
  const nameOf = (element) => element.getAttribute("href") ?? element.textContent;
  const opened = new Set([...old.querySelectorAll("details[open] > summary")].map(nameOf));
  const focused = old.contains(document.activeElement) && nameOf(document.activeElement);
  for (const summary of live.querySelectorAll("summary")) {
    summary.parentElement.open ||= opened.has(nameOf(summary));
  }
  old.replaceWith(live);
  document.title = fresh.title;
  [...live.querySelectorAll("a, summary")].find((each) => nameOf(each) === focused)
    ?.focus({ preventScroll: true });
}

// A swap would drop text that is being copied.
const isWanted = () => !paused && !document.hidden && !getSelection().toString();

async function refresh() {
  clearTimeout(timer);
  if (isWanted()) {
    try {
      const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(GIVE_UP_AFTER) };
      const html = await (await fetch(location.href, options)).text();
      if (isWanted()) {
        swap(html);
        shownAt = Date.now();
      }
      failed = false;
    } catch {
      failed = true;
    }
    showAge();
  }
  timer = setTimeout(refresh, isWanted() ? EVERY : 500);
}

byId("pause").hidden = false;
byId("pause").onclick = () => {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
};
setInterval(showAge, 1000);
timer = setTimeout(refresh, EVERY);
