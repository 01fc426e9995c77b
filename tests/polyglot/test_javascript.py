"""The TypeScript client without a compiler to check its callers."""

import json
import subprocess

import pytest

from clients.drivers import CLIENTS

pytestmark = pytest.mark.clients

SCRIPT = """
const [module, address, tenant, calls] = process.argv.slice(1);
const { Client, ErrorReason } = await import(module);
const client = new Client({ address, tenant });
const all = async (pages) => { const found = []; for await (const p of pages) found.push(p); return found; };
async function* of(...items) { yield* items; }
for (const call of JSON.parse(calls)) {
  try {
    console.log("answered", await eval(`(async () => ${call})()`));
  } catch (error) {
    console.log(ErrorReason[error.reason], error.message);
  }
}
client.close();
"""  # noqa: E501

REFUSED = {
    'all(client.memory.search({ query: "tea", filter: { scope: "/users/carlos" } }))': '"scope"',
    'client.memory.list({ filters: { scopes: ["/users/carlos"] } })': '"filters"',
    'client.memory.list({ filter: { anyOf: [{ scopes: ["/a"], tag: "x" }] } })': "anyOf[0]",
    'client.memory.list({ filter: "/users/carlos" })': "plain object",
    'client.memory.list({ filter: [{ scopes: ["/users/carlos"] }] })': "plain object",
    'client.memory.list({ filter: new Map([["scopes", ["/users/carlos"]]]) })': "plain object",
    'client.memory.list({ filter: { scopes: "/users/carlos" } })': "wrong type",
    'client.memory.purge({ filter: { scopes: ["/users"] }, dry_run: true })': '"dry_run"',
    'client.memory.commit({ mutations: [{ put: { content: "x", metadata: {} } }] })': '"metadata"',
    'client.memory.commit({ mutations: [{ put: { id: "x", expireTime: new Date() } }] })': "plain",
    'all(client.memory.upsert(of({ memories: [{ content: "x", scpe: "/a" }] })))': '"scpe"',
    'client.snapshot.restore(of({ chunks: "" }))': '"chunks"',
    'client.upsert([{ content: "x", scpe: "/a" }])': "memories[0]",
    'client.upsert([{ content: "x" }], { spaces: "notes" })': '"spaces"',
    'new Client({ address, tennant: "acme" })': '"tennant"',
}


def test_an_unknown_field_is_refused_and_widens_nothing(server, tenant, client):
    client.commit({"content": "tea", "scope": f"/users/{name}"} for name in ("carlos", "maya"))
    right = 'client.memory.describe({ filter: { scopes: ["/users/carlos"], where: undefined } })'
    calls = json.dumps([*REFUSED, f"(await {right}).count"])
    module = (CLIENTS / "typescript/dist/src/index.js").as_uri()
    command = ["node", "--input-type=module", "-e", SCRIPT, module, server.address, tenant, calls]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    *refusals, answer = done.stdout.splitlines()
    for word, line in zip(REFUSED.values(), refusals, strict=True):
        assert line.startswith("INVALID_FIELD "), line
        assert word in line
    assert (answer, client.count()) == ("answered 1n", 2)
