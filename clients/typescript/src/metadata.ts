import { randomUUID } from "node:crypto";

export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

// Node 20's JSON cannot read or write a bigint, so one passes through it as a marked string.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Gives a memory's `metadataJson`. A bigint is written as a plain integer. */
export function encodeMetadata(metadata: object): string {
  return JSON.stringify(metadata, (key, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new TypeError(`metadata is not JSON: "${key}" is ${value}`);
    }
    return typeof value === "bigint" ? MARK + value : value;
  }).replace(MARKED, "$1");
}

/** Reads a memory's `metadataJson`. An integer that a number would round becomes a bigint. */
export function decodeMetadata(text: string): JsonObject {
  const marked = (text || "{}").replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}
