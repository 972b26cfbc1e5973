// Shows one task at a time, and filters the attempts. It shows nothing that is not already in the page.

/**
 * @typedef {object} Task
 * @property {HTMLElement} section
 * @property {HTMLElement} link Its line in the list of tasks.
 * @property {HTMLElement[]} attempts
 */

/**
 * @param {ParentNode} parent
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
function all(parent, selector) {
  return Array.from(parent.querySelectorAll(selector));
}

/**
 * @param {string} selector
 * @returns {HTMLElement}
 */
function one(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @type {Record<string, string>} */
const ENTITIES = { lt: "<", gt: ">", amp: "&", quot: '"' };

/**
 * The text of the HTML that caliper writes. This is far quicker than parsing it.
 * @param {string} html
 * @returns {string}
 */
function withoutMarkup(html) {
  return html.replace(/<[^>]*>/g, "").replace(/&#?(\w+);/g, (_, name) => ENTITIES[name] ?? String.fromCharCode(name));
}

/** @type {Map<HTMLElement, string>} */
const searchable = new Map();

/**
 * @param {HTMLElement} element
 * @param {string} words In lower case.
 * @returns {boolean}
 */
function holds(element, words) {
  if (!searchable.has(element)) {
    const packed = element.querySelector("noscript");
    const text = packed ? element.children[0].textContent + withoutMarkup(packed.textContent) : element.textContent;
    searchable.set(element, text.toLowerCase());
  }
  return searchable.get(element)?.includes(words) ?? false;
}

/** @param {Task[]} tasks */
function filter(tasks) {
  const words = /** @type {HTMLInputElement} */ (one("#text")).value.trim().toLowerCase();
  const outcome = /** @type {HTMLSelectElement} */ (one("#outcome")).value;
  const hiddenArms = all(document, "#filters [type=checkbox]:not(:checked)").map((box) => box.getAttribute("value"));
  let [shown, total] = [0, 0];
  for (const { section, link, attempts } of tasks) {
    const isNamed = !words || holds(all(section, ":scope > header")[0], words);
    for (const attempt of attempts) {
      const fits = !hiddenArms.includes(attempt.dataset.arm ?? "") && (!outcome || attempt.dataset.outcome === outcome);
      attempt.hidden = !(fits && (isNamed || holds(attempt, words)));
    }
    const count = attempts.filter((attempt) => !attempt.hidden).length;
    link.hidden = count === 0 && (attempts.length > 0 || !isNamed || outcome !== "");
    shown += count;
    total += attempts.length;
  }
  for (const spec of all(document, ".spec")) {
    spec.hidden = !spec.querySelector("a:not([hidden])");
  }
  one("#count").textContent = `${shown === total ? "" : `${shown} of `}${total} attempt${total === 1 ? "" : "s"}`;
  showCurrent(tasks);
}

/**
 * Shows the task that the address names, or else the overview.
 * @param {Task[]} tasks
 * @returns {Task | undefined}
 */
function showCurrent(tasks) {
  const current = tasks.find((task) => `#${task.section.id}` === location.hash);
  for (const task of tasks) {
    if (task.section.classList.toggle("current", task === current || tasks.length === 1)) {
      for (const packed of all(task.section, "noscript")) {
        packed.outerHTML = packed.textContent;
      }
    }
    task.link.ariaCurrent = task === current ? "page" : null;
  }
  one(".home").ariaCurrent = current ? null : "page";
  one("main").classList.toggle("on-task", current !== undefined);
  one("#no-match").hidden = !current?.link.hidden;

  const listed = tasks.filter((task) => task === current || !task.link.hidden);
  const place = current ? listed.indexOf(current) : -1;
  for (const [relation, task] of Object.entries({ prev: listed[place - 1], next: listed[place + 1] })) {
    const link = one(`#pager [rel=${relation}]`);
    link.hidden = !task;
    link.setAttribute("href", `#${task?.section.id}`);
  }
  return current;
}

/** @param {Task[]} tasks */
function follow(tasks) {
  const current = showCurrent(tasks);
  const target = document.getElementById(location.hash.slice(1));
  current?.link.scrollIntoView({ block: "nearest" });
  if (current || !target || target.id === "overview") {
    scrollTo(0, 0);
  } else {
    target.scrollIntoView();
  }
  target?.focus({ preventScroll: true });
}

function start() {
  const links = all(document, ".spec > a");
  const tasks = all(document, ".task").map((section, index) => ({
    section,
    link: links[index],
    attempts: all(section, ".attempt"),
  }));
  if (tasks.length > 0) {
    one("#filters").addEventListener("input", () => filter(tasks));
    addEventListener("hashchange", () => follow(tasks));
    filter(tasks);
    if (location.hash) {
      follow(tasks);
    }
  }
}

document.documentElement.classList.add("scripted");
addEventListener("DOMContentLoaded", start);
