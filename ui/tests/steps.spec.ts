// Each step's data and its slow lines, and the way to a step in a pipeline of over sixty.

import { expect } from "@playwright/test";

import { node, PACKAGE, region, state, tab, test } from "./fixtures";

test("a step is found, shows its elements, and is in the address", async ({ page, open }) => {
  await open("sixty_steps", undefined, PACKAGE);
  await expect(state(page)).toHaveText("Done");
  const [deep, output] = [node(page, "Deck/Lower/Lower/Pass2.17"), region(page, "Output")];
  await page.getByRole("searchbox", { name: "Find a step" }).fill("pass2.17");
  await page.keyboard.press("Enter");
  await expect(deep).toHaveAttribute("aria-pressed", "true");
  await expect(deep).toBeInViewport();
  await expect(output).toContainText("Ship(name='<img src=x onerror=alert(1)>')");
  await expect(page.locator("main img")).toHaveCount(0);

  await page.getByRole("button", { name: "Zoom out" }).click();
  await page.getByRole("searchbox", { name: "Filter stages" }).fill("deck");
  const width = async () => Math.round((await deep.boundingBox())?.width ?? 0);
  const zoomed = await width();
  await page.reload();
  await expect(deep).toHaveAttribute("aria-pressed", "true");
  await expect.poll(width).toBe(zoomed);
  await expect(page.getByRole("searchbox", { name: "Filter stages" })).toHaveValue("deck");

  await node(page, "Deck/Lower/Lower/Pass2.18").click();
  await expect(output).toContainText("Pass2.18");
  await page.goBack();
  await expect(output).toContainText("Pass2.17");
  await page.goBack();
  await expect(output).toBeHidden();
  await expect(node(page, "Deck")).toBeVisible();
});

test("the stages have the user's names, and sort by a column", async ({ page, open }) => {
  await open("sixty_steps", undefined, PACKAGE);
  await expect(state(page)).toHaveText("Done");
  const table = region(page, "Stages");
  const names = table.getByRole("link");
  await expect(names).toHaveText(["Names", "Names", "Build", /Pass1\.0$/, /Pass2\.0$/, "Weigh"]);
  await table.getByRole("button", { name: "Stage", exact: true }).click();
  await expect(names.first()).toHaveText("Build");
  await table.getByRole("button", { name: "In", exact: true }).click();
  await page.reload();
  await expect(table.getByRole("columnheader", { name: "In", exact: true })).toHaveAttribute(
    "aria-sort",
    "descending",
  );
  await expect(names).toHaveText(["Build", /Pass1\.0$/, /Pass2\.0$/, "Weigh", "Names", "Names"]);
});

test("the profile names the slow line, and its flame graph zooms", async ({ page, open }) => {
  await open("sixty_steps", undefined, PACKAGE);
  await expect(state(page)).toHaveText("Done");
  await tab(page, "Profile").click();
  const slowest = region(page, "Slowest lines").getByRole("listitem").first();
  await expect(slowest).toContainText(/pipelines\.py:\d+ in weigh · Weigh/);
  const graph = region(page, "Flame graph");
  const place = /pipelines\.py:\d+/.exec(await slowest.innerText())?.[0] ?? "";
  await graph.locator(`g[name='weigh (${place})']`).click();
  await page.reload();
  await expect(graph.locator("g.fade[name='Weigh']")).toBeVisible();
});

for (const sdk of ["go", "java"]) {
  test(`${sdk}'s fused steps have samples and times`, async ({ page, open }) => {
    await open(`${sdk}:steps`);
    await expect(state(page)).toHaveText("Done");
    await node(page, "Measure").click();
    await expect(region(page, "Output")).toContainText('("ADDER", 5)');
    await tab(page, "Profile").click();
    await expect(region(page, "Slowest steps").getByRole("listitem").first()).toContainText(
      "Dawdle",
    );
  });
}

test("the error card has the element, and folds a long message", async ({ page, open }) => {
  const error = region(page, "Error");
  for (const flags of [[], [PACKAGE]]) {
    await open("long_error", undefined, ...flags);
    await expect(error.getByRole("paragraph")).toHaveText(/^ValueError: x{400,500}…$/);
    expect((await error.boundingBox())?.height).toBeLessThan(700);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThan(1361);
  }
  await expect(error.getByRole("definition")).toHaveText("Ship(name='Ada')");
});
