// Each way in which a watermark can be held gets its own explanation.

import { expect, type Page } from "@playwright/test";

import { node, region, test } from "./fixtures";

const why = (page: Page) => region(page, "Why is it waiting?");
const rootCause = (page: Page) => why(page).getByRole("listitem").filter({ hasText: "Root cause" });

test("a stalled source is named, with the windows that wait for it", async ({ page, open }) => {
  await open("stalled_source");
  await expect(why(page)).toContainText(
    /Count\/Group has 3 windows waiting for .*12:00:10\. Read has held the watermark at .*12:00:04 for .+: its source has not advanced its estimate\./,
  );
  await expect(rootCause(page).getByRole("link")).toHaveText("Read");
  await expect(why(page)).toContainText("Still for");
  await expect(node(page, "Read")).toContainText("Holds");
  await expect(node(page, "Count")).not.toContainText("Holds");
});

test("a far timer is named", async ({ page, open }) => {
  await open("far_timer");
  await expect(why(page)).toContainText(/Remind has held the watermark .*: its timer 'tomorrow'/);
  await rootCause(page).getByRole("link", { name: "Remind" }).click();
  await expect(region(page, "State and timers")).toContainText(/Timers\s*1/);
});

test("an unready side input is followed to its source", async ({ page, open }) => {
  await open("unready_side_input");
  await expect(why(page)).toContainText(/Convert .*waiting for a side input\. Rates has held/);
  await expect(why(page).getByRole("listitem").getByRole("link")).toHaveText(["Convert", "Rates"]);
  await expect(rootCause(page)).toContainText("its source has not advanced its estimate");
});
