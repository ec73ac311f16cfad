import type { Browser, BrowserContext, Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { useRedis } from "../support/use-redis.js";
import { startChatServers } from "./chat-servers.js";
import { hasChromium, launchChromium } from "./chromium.js";

// The test of a killed worker waits this out. A busy machine must not let it lapse in the others.
const LEASE_MS = "5000";

describe.skipIf(!hasChromium())("the chat page, on two servers behind a round-robin proxy", () => {
  const redis = useRedis();
  let chat: Awaited<ReturnType<typeof startChatServers>>;
  let browser: Browser;
  let context: BrowserContext;
  const errors: Error[] = [];

  beforeAll(async () => {
    await Promise.all([
      startChatServers(2, { REDIS_URL: redis.url, LEASE_MS }).then((started) => (chat = started)),
      launchChromium().then((launched) => (browser = launched)),
    ]);
    context = await browser.newContext({ reducedMotion: "reduce" });
    context.on("weberror", (error) => errors.push(error.error()));
  });
  afterEach(async () => {
    await Promise.all(context.pages().map((page) => page.close()));
    await context.clearCookies();
    expect(errors.splice(0)).toEqual([]);
  });
  afterAll(async () => {
    chat?.stop();
    await browser?.close();
  });

  async function tab(url = chat.origin): Promise<Page> {
    const page = await context.newPage();
    await page.goto(url);
    return page;
  }
  const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
  const shows = (page: Page, texts: string[]) =>
    expect.poll(() => page.getByRole("article").allTextContents()).toEqual(texts);
  const toolIs = (page: Page, state: string) =>
    expect.poll(() => page.locator(".tool small").allTextContents()).toEqual([state]);
  async function say(page: Page, text: string): Promise<void> {
    await page.getByRole("textbox", { name: "Message", exact: true }).fill(text);
    await button(page, "Send").click();
  }

  it("keeps an answer through a refresh, and shows it in a second tab, which can stop the next", async () => {
    const first = await tab();
    await say(first, "one [a] two [b] three");
    const asked = ["one [a] two [b] three"];
    await shows(first, [...asked, "You said: one "]);
    await first.reload();
    await shows(first, [...asked, "You said: one "]);
    const second = await tab(first.url());
    await shows(second, [...asked, "You said: one "]);
    chat.open("a");
    for (const page of [first, second]) await shows(page, [...asked, "You said: one [a] two "]);
    chat.open("b");
    const turn = [...asked, "You said: one [a] two [b] three"];
    for (const page of [first, second]) await shows(page, turn);

    await say(first, "half [never] said");
    const stopped = [...turn, "half [never] said", "You said: half "];
    await shows(second, stopped);
    await button(second, "Stop").click();
    for (const page of [first, second]) await page.getByText("You stopped this answer.").waitFor();
    await first.reload();
    await say(second, "Next");
    for (const page of [first, second]) await shows(page, [...stopped, "Next", "You said: Next"]);
    expect(chat.servers.map(({ requests }) => requests > 10)).toEqual([true, true]);
  });

  it("runs a tool once on a double click, and goes on after a stop during a tool", async () => {
    const first = await tab();
    await say(first, "Refund order 7");
    await toolIs(first, "Needs your approval");
    const second = await tab(first.url());
    await toolIs(second, "Needs your approval");
    // Both clicks land before React can take the button away.
    await button(second, "Approve").evaluate((approve: any) => (approve.click(), approve.click()));
    for (const page of [first, second]) {
      await shows(page, ["Refund order 7", "Refunded order 7."]);
      await toolIs(page, "Done");
    }
    expect(chat.at("payment of order 7")).toHaveLength(1);
    expect(await second.getByRole("alert").count()).toBe(0);

    await second.getByRole("article", { name: "You" }).getByRole("button").press("Enter");
    await second.getByRole("textbox", { name: "Edited message" }).fill("Refund [slow]");
    await button(second, "Save").click();
    await shows(first, ["Refund [slow]"]);
    await button(first, "Approve").click();
    await chat.reached("slow");
    await button(first, "Stop").click();
    await toolIs(second, "Stopped");
    await say(second, "Next");
    for (const page of [first, second]) await shows(page, ["Refund [slow]", "Next", "You said: Next"]);
  });

  it("shows markup as text, and keeps each user's list, on a narrow screen", async () => {
    const markup = `<img src=x onerror="throw 1"> **${"w".repeat(80)}**`;
    const page = await tab();
    await page.setViewportSize({ width: 360, height: 640 });
    async function fillIn(opener: string, text: string): Promise<void> {
      await page.getByRole("button", { name: opener }).click();
      await page.getByRole("dialog").getByRole("textbox").fill(text);
      await page.keyboard.press("Enter");
    }
    await button(page, "Conversations").click();
    // Escape closes the list and gives the focus back to its button, so Enter opens it again.
    await page.keyboard.press("Escape");
    await page.getByRole("navigation").waitFor({ state: "hidden" });
    await page.keyboard.press("Enter");
    await Promise.all([page.waitForEvent("load"), fillIn("Switch user", "Zoë; <b>")]);
    await say(page, markup);
    await shows(page, [markup, `You said: ${markup}`]);
    expect(await page.locator(".scroller").evaluate((box) => box.scrollWidth - box.clientWidth)).toBe(0);

    const titles = () => page.locator("nav a span").allTextContents();
    await button(page, "Conversations").click();
    await expect.poll(titles).toEqual([markup.slice(0, 60)]);
    await page.getByRole("navigation").getByRole("link").hover();
    await fillIn("Rename", "<i>Mine</i>");
    await expect.poll(titles).toEqual(["<i>Mine</i>"]);
    const address = page.url();
    await page.getByRole("navigation").getByRole("link").hover();
    await button(page, "Delete <i>Mine</i>").click();
    await button(page, "Delete").click();
    await expect.poll(titles).toEqual([]);
    await page.goto(address);
    await page.getByText("There is no such conversation").waitFor();
  });

  it("recovers from a message that was not delivered, a spell as a hidden tab, and a run that failed", async () => {
    const page = await tab();
    await page.route("**/commands", (route) => route.abort(), { times: 1 });
    await say(page, "one [hidden] two");
    await page.getByRole("alert").getByText("The server cannot be reached.").waitFor();
    await shows(page, []);
    await button(page, "Send").click();
    await shows(page, ["one [hidden] two", "You said: one "]);

    // A headless browser hides no tab by itself.
    const setHidden = (hidden: boolean) =>
      page.evaluate(`Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"))`);
    const isStream = (request) => request.url().endsWith("/stream/events");
    await Promise.all([page.waitForEvent("requestfailed", isStream), setHidden(true)]);
    await shows(page, ["one [hidden] two", "You said: one "]);
    chat.open("hidden");
    await setHidden(false);
    await shows(page, ["one [hidden] two", "You said: one [hidden] two"]);

    await say(page, "[fail]");
    await button(page, "Try again").waitFor();
    expect(await page.getByRole("alert").count()).toBe(1);
    await say(page, "Next");
    await shows(page, ["one [hidden] two", "You said: one [hidden] two", "[fail]", "Next", "You said: Next"]);
  });

  it("shows one whole answer when its worker is killed half way", async () => {
    const page = await tab();
    await say(page, "before [kill] after");
    await shows(page, ["before [kill] after", "You said: before "]);
    const worker = await chat.reached("kill");
    worker.kill("SIGKILL");
    await expect.poll(() => chat.at("kill").some((child) => child !== worker)).toBe(true);
    chat.open("kill");
    const turn = ["before [kill] after", "You said: before [kill] after"];
    await shows(page, turn);
    await say(page, "Next");
    await shows(page, [...turn, "Next", "You said: Next"]);
  });
});
