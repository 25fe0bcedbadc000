// Sets up Chromium, and names it to the configuration unless it is Playwright's own.

import { execFileSync } from "node:child_process";
import { resolve } from "node:path";

export default function setUpChromium() {
  const path = execFileSync("bash", [resolve(import.meta.dirname, "set-up-chromium")], {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  }).trim();
  if (path) process.env.FRESNEL_CHROMIUM = path;
}
