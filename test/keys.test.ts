// Choosing a provider, and keeping each key to its own. The choice is checked without making a request.
import { expect, test } from "bun:test";
import { endpointForKey, firstRun } from "../cli/login.ts";
import { chooseEndpoint, findEndpoint, KEY_VARIABLES, requireUsable, stayingWith } from "../config/keys.ts";
import { loadSettings } from "../config/settings.ts";
import { toFault } from "../providers/faults.ts";
import { later, model, serve, world } from "./world.ts";

const PROVIDERS = [
  ["openrouter", "OPENROUTER_API_KEY", "sk-or-v1-0123456789abcdef", "openrouter.ai"],
  ["openai", "OPENAI_API_KEY", "sk-proj-0123456789abcdef", "api.openai.com"],
  ["anthropic", "ANTHROPIC_API_KEY", "sk-ant-api03-0123456789", "api.anthropic.com"],
  ["gemini", "GEMINI_API_KEY", "AQ.Ab0123456789abcdef", "generativelanguage.googleapis.com"],
  ["deepseek", "DEEPSEEK_API_KEY", `sk-${"0a".repeat(16)}`, "api.deepseek.com"],
];
const ANTHROPIC_KEY = PROVIDERS[2][2];

/** Gives this process an empty config and only these keys, until the test ends. */
function withKeys(keys) {
  for (const name of [...KEY_VARIABLES, "XDG_CONFIG_HOME"]) {
    const before = process.env[name];
    delete process.env[name];
    later(() => (before === undefined ? delete process.env[name] : Object.assign(process.env, { [name]: before })));
  }
  Object.assign(process.env, keys, { XDG_CONFIG_HOME: world().home });
}

test.each(PROVIDERS)("--provider %s and %s are enough", async (provider, _, key, host) => {
  withKeys(Object.fromEntries(PROVIDERS.map(([, variable, key]) => [variable, key])));
  const endpoint = requireUsable(await findEndpoint({ provider }));
  expect([new URL(endpoint.baseUrl).host, endpoint.key]).toEqual([host, key]);
  expect((await findEndpoint({ provider, baseUrl: "https://proxy.example/v1" })).key).toBeUndefined();
});

async function withConfig(text) {
  withKeys({});
  await Bun.write(`${process.env.XDG_CONFIG_HOME}/glovebox/config.toml`, text);
}

test.each([
  ['model = "a/b"', {}, "a/b"],
  ['model = "a/b"', { provider: "openrouter" }, "a/b"],
  ['model = "~a/b"', { provider: "gemini" }, "gemini-flash-latest"],
  ['model = "a/b"', { provider: "gemini", model: "c/d" }, "c/d"],
  ['model = "a/b"', { provider: "openai", baseUrl: "https://proxy.example/v1" }, "a/b"],
  ['model = "a/b"', { baseUrl: "https://api.deepseek.com/v1" }, "deepseek-flash"],
  ['model = "a/b"', { baseUrl: "http://127.0.0.1:11434/v1" }, ""],
  ['model = "a/b"', { baseUrl: "https://proxy.example/v1" }, "a/b"],
  ['model = "b"\nprovider = "other"\nbase-url = "https://api.openai.com/v1"', {}, "b"],
  ['model = "b"', { provider: "gemini" }, "b"],
  ['model = "models/b"', { provider: "gemini" }, "models/b"],
  ['model = "b"\nprovider = "openai"', { provider: "gemini" }, "gemini-flash-latest"],
  ['model = "a/b"\nprovider = "ollama"', {}, "a/b"],
  ['model = "a/b"\nbase-url = "http://localhost:11434/v1"', {}, "a/b"],
  ['model = "b"\nprovider = "openai"\nbase-url = "https://proxy.example/v1"', { provider: "other" }, "b"],
])("the config %j with the flags %j gives the model %s", async (config, flags, expected) => {
  await withConfig(config);
  expect(chooseEndpoint(loadSettings(flags)).model).toBe(expected);
});

test("the config's summary model and window stay with its provider, and so does a resumed conversation's model", async () => {
  await withConfig('model = "a/b"\nsummary-model = "a/c"\ncontext-window = 9000');
  const resumed = (provider, flags = {}) => {
    const last = chooseEndpoint({ provider, model: "earlier" });
    const { model, summaryModel, contextWindow } = chooseEndpoint(stayingWith(last, loadSettings(flags)));
    return [model, summaryModel, contextWindow];
  };
  expect(resumed("openrouter")).toEqual(["a/b", "a/c", 9000]);
  expect(resumed("gemini")).toEqual(["earlier", undefined, undefined]);
  expect(resumed("gemini", { provider: "gemini", summaryModel: "d" })).toEqual(["earlier", "d", undefined]);
});

test.each(PROVIDERS)("a pasted key for %s goes there, or nowhere", (provider, _, key, host) => {
  expect(new URL(endpointForKey(key, provider === "deepseek" ? { provider } : {}).baseUrl).host).toBe(host);
  for (const [other] of PROVIDERS.filter(([name]) => name !== provider))
    expect(() => endpointForKey(key, { provider: other })).toThrow(`login --provider ${provider}`);
  const baseUrl = "http://127.0.0.1:1/v1";
  expect(() => endpointForKey(key, { baseUrl })).toThrow("Nothing was sent");
  expect(endpointForKey(key, { baseUrl, provider }).baseUrl).toBe(baseUrl);
});

test("the advice for a refused key leads to its own provider, whatever address the config has", () => {
  expect(() => endpointForKey(ANTHROPIC_KEY, { baseUrl: "http://127.0.0.1:1/v1" })).toThrow(
    "`glovebox login --provider anthropic --base-url https://api.anthropic.com/v1`",
  );
});

test.each(["gsk_0123456789", PROVIDERS[4][2]])(
  "a pasted key that could be anyone's needs its endpoint named",
  (key) => {
    expect(() => endpointForKey(key, {})).toThrow("--provider NAME or --base-url");
  },
);

test.each([
  ["ANTHROPIC_API_KEY", {}],
  ["GLOVEBOX_API_KEY", {}],
  ["OPENROUTER_API_KEY", {}],
  ["OPENAI_API_KEY", { provider: "openai" }],
])("Anthropic's key in %s is for no other, and the error says how to use it", async (variable, settings) => {
  withKeys({ [variable]: ANTHROPIC_KEY });
  await expect(findEndpoint(settings).then(requireUsable)).rejects.toThrow("add --provider anthropic");
});

test("a refused key from a variable is blamed on that variable, which `login` would not replace", async () => {
  withKeys({ OPENROUTER_API_KEY: PROVIDERS[0][2] });
  expect(toFault({ status: 401 }, await findEndpoint({})).message).toContain("correct OPENROUTER_API_KEY");
});

test("an endpoint that was sent no key is not said to have refused one", async () => {
  const refuse = () => Response.json({ error: { message: "Invalid API Key" } }, { status: 401 });
  const { stderr } = await world().run(refuse, [], { env: { OPENAI_API_KEY: "gsk_0123456789abcdef" } });
  expect(stderr).toMatch(/none was sent.*GLOVEBOX_API_KEY/);
});

test("the first run offers the keys that it finds, and later runs keep to the pick", async () => {
  withKeys({ OPENAI_API_KEY: PROVIDERS[1][2], ANTHROPIC_API_KEY: ANTHROPIC_KEY });
  expect((await findEndpoint({})).key).toBeUndefined();
  const pick = async (_, rows) => rows().indexOf("claude-sonnet-5-5 at anthropic, with the key from ANTHROPIC_API_KEY");
  const picked = { baseUrl: "https://api.anthropic.com/v1", key: ANTHROPIC_KEY };
  expect(await firstRun({}, { pick, emit() {} })).toMatchObject(picked);
  expect(await findEndpoint({})).toMatchObject(picked);
  process.env.OPENROUTER_API_KEY = PROVIDERS[0][2];
  expect((await findEndpoint({})).provider).toBe("openrouter");
});

test("Anthropic's list of models gets the headers that it needs", async () => {
  const endpoint = model([], ({ headers }) => {
    const isRight = headers.get("x-api-key") === ANTHROPIC_KEY && headers.has("anthropic-version");
    return Response.json({}, { status: isRight ? 200 : 401 });
  });
  const options = { stdin: Buffer.from(ANTHROPIC_KEY) };
  expect((await world().start(endpoint, ["login", "--provider", "anthropic"], options).done).code).toBe(0);
});

test.each([
  [
    "a list of models that needs it",
    ({ headers }) => Response.json({ data: [] }, { status: headers.has("authorization") ? 200 : 401 }),
    "works",
  ],
  ["a public list of models", () => Response.json({ data: [] }), "could not be checked"],
  ["404", () => new Response("", { status: 404 }), "could not be checked"],
  ["405", () => new Response("", { status: 405 }), "could not be checked"],
  ["a web page", () => new Response("<html>", { headers: { "content-type": "text/html" } }), "could not be checked"],
])("login says that a key works only if it was checked: %s", async (_, get, verdict) => {
  const { code, stderr } = await world().start(model([], get), ["login"], { stdin: Buffer.from("a-key") }).done;
  expect([code, stderr]).toEqual([0, expect.stringContaining(verdict)]);
});

test.each([
  ["another-key", true],
  ["a-key", false],
])("login says whether a variable that holds %s overrides the stored key", async (GLOVEBOX_API_KEY, overrides) => {
  const options = { stdin: Buffer.from("a-key"), env: { GLOVEBOX_API_KEY } };
  const { code, stderr } = await world().start(model([]), ["login"], options).done;
  expect([code, stderr.includes("GLOVEBOX_API_KEY holds another key")]).toEqual([0, overrides]);
});

test("an endpoint on loopback is reached directly, whatever HTTP_PROXY says", async () => {
  const proxied = [];
  const proxy = serve(({ url }) => Response.json(proxied.push(url), { status: 403 }));
  const ran = await world().run(["$ seq 3000"], [], { env: { HTTP_PROXY: proxy.url.href } });
  expect([ran.code, proxied]).toEqual([0, []]);
});

test("at a terminal the offer lists each key by its variable, and can be left without using any", async () => {
  const screen = world().tty(undefined, ["go"], { env: { ANTHROPIC_API_KEY: ANTHROPIC_KEY } });
  await screen.see("1  claude-sonnet-5-5 at anthropic, with the key from ANTHROPIC_API_KEY\n  2  Paste another key");
  await screen.see("Use which?", "\r");
  await screen.see("No provider was picked");
  expect([await screen.exit(), screen.text.includes(ANTHROPIC_KEY)]).toEqual([1, false]);
});

test.each([
  ["Ctrl-C", 130, "\x03"],
  ["Ctrl-D", 1, "\x04"],
])("%s at the prompt for a key ends with status %d", async (_, status, key) => {
  const screen = world().tty(undefined, ["go"]);
  await screen.see("Paste an API key for openrouter.ai", key);
  expect(await screen.exit()).toBe(status);
});
