// Generates the page's types from the server's description of its API, and compares them with
// src/api/types.ts. With --update-snapshots, as in `npm run types`, it rewrites that file.

import { expect } from "@playwright/test";
import openapiTS, { astToString, type OpenAPI3 } from "openapi-typescript";
import { format, resolveConfig } from "prettier";

import { test } from "./fixtures";

const HEADER = "// Generated from /api/openapi.json. Do not edit: run `make types`.\n\n";

test("the generated types are those of the server's description", async ({ request }) => {
  const description = (await (await request.get("/api/openapi.json")).json()) as OpenAPI3;
  // The page uses only the schemas.
  const nodes = await openapiTS(
    { ...description, paths: {} },
    { rootTypes: true, rootTypesNoSchemaPrefix: true },
  );
  const style = await resolveConfig(import.meta.filename);
  const types = await format(HEADER + astToString(nodes), { ...style, parser: "typescript" });
  expect(types, "src/api/types.ts is out of date: run `make types`").toMatchSnapshot("types.ts");
});
