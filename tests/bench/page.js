// Opens a page in Chromium, and prints how many milliseconds it took to show its last task and then to search it.

const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

async function main() {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  await page.goto(pathToFileURL(process.argv[2]).href);
  const times = await page.evaluate(async () => {
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const followed = new Promise((done) => addEventListener("hashchange", done));
    document.querySelector(".spec:last-child > a:last-child").click();
    await followed;
    await painted();
    const ready = performance.now();
    const box = document.querySelector("#text");
    box.value = "no such words";
    box.dispatchEvent(new Event("input", { bubbles: true }));
    await painted();
    return { ready, search: performance.now() - ready, attempts: document.querySelectorAll(".attempt").length };
  });
  await browser.close();
  console.log(JSON.stringify(times));
}

main();
