// Every hidden file counts, wherever it is and however large.
import { expect, test } from "bun:test";
import { MARK } from "../common/redactor.ts";
import { FULL, LIVE, world } from "./world.ts";

const passwords = (...names) => names.map((name) => `mountain${name}`).join(" ");
const setting = (name) => `PASSWORD=${passwords(name)}\n`;

test("a first task of plain words loses the password of every hidden file", async () => {
  const w = world({ "fixtures/node_modules/a": "" }, { git: true });
  w.sh("ln -s settings tracked.env; git add tracked.env; git init -q inner");
  w.sh(`git -C inner config http.password ${passwords("inner")}`);
  w.write("settings", setting("linked"));
  w.write("a/b/c/.env", setting("deep"));
  w.write("node_modules/a/.env", setting("module"));
  w.write(".env/pyvenv.cfg", "");
  w.write(".env/lib/.env", setting("venv"));
  w.write("fixtures/node_modules/prod.env", setting("fixture"));
  w.write("terraform.tfstate", `${" ".repeat(2 ** 23)}\n${setting("large")}`);
  w.write(".aws/sso/cache/a", setting("far"));
  w.sh("cd .aws; seq 600 | xargs touch");
  const names = ["inner", "linked", "deep", "module", "venv", "fixture", "large", "far"];
  const { requests } = await w.run([], [], { task: `try ${passwords(...names)}` });
  expect(requests[0].messages[1].content).toContain(
    `try ${names.map(() => `${MARK} PASSWORD]`).join(" ")}`.replace("PASSWORD", "password"),
  );
});

test("a first task in the home folder loses the passwords of what is shared", async () => {
  const w = world({ ".env": setting("horse") });
  const { seen } = await w.run([], ["--share", w.root], { cwd: w.home, task: `try\n${passwords("horse")}` });
  expect(seen[0].text).toContain(`${MARK} PASSWORD]`);
});

test("a secret that comes during a task is learned, in a dependency folder too", async () => {
  const w = world({ "node_modules/a/index.js": "", log: passwords("horse") });
  const late = () => {
    w.write("node_modules/a/.env", setting("horse"));
    return "$ cat log";
  };
  expect((await w.run(["$ true", late])).results[1]).toStartWith(`${MARK} PASSWORD]`);
});

test("the code of an environment with a secret's name is not taken for secrets", async () => {
  const code = "token = self.session_token";
  const w = world({ ".envs/conda/conda-meta/history": "", ".envs/conda/lib/auth.py": code });
  expect((await w.run([], [], { task: code })).seen[0].text).toContain(code);
});

test("a hidden file that is too large to search stops every request, unless it is packed", async () => {
  const w = world({ "slides.key": "PK\x03\x04" });
  w.sh("truncate -s 257M slides.key terraform.tfstate");
  const { code, stderr, requests } = await w.run([]);
  expect([code, requests]).toEqual([1, []]);
  expect(stderr).toContain("terraform.tfstate is hidden as a secret, and is over 256 MB");
  w.sh("rm terraform.tfstate");
  expect((await w.run([])).code).toBe(0);
});

test.if(FULL)(
  "removing a dependency folder that holds a secret needs an explicit yes, and moving one does not",
  async () => {
    const w = world({
      "node_modules/a/.env": setting("horse"),
      "svc/a": "a",
      "svc/node_modules/.env": setting("horse"),
      ".venv/lib/cacert.pem": "",
    });
    const { code, stderr } = await w.run(["$ rm -r node_modules .venv; mv svc api"], ["--yes"]);
    expect(["node_modules/a/.env", "api/node_modules/.env", ".venv"].map(w.has)).toEqual([true, true, false]);
    expect(stderr).toContain("it holds the secret node_modules/a/.env");
    expect(code).toBe(4);
  },
);

test.skipIf(LIVE)("a mirror never shows a secret that is made while a job runs", async () => {
  const w = world();
  const watch = "until [ -e after ]; do sleep 0.02; done; ls -A >/tmp/seen";
  const make = () => {
    w.write(".env", setting("horse"));
    w.write("after", "");
    return "$ until [ -s /tmp/seen ]; do sleep 0.02; done; cat /tmp/seen";
  };
  const { results } = await w.run([`$ (${watch}) >/dev/null 2>&1 &`, make]);
  expect(results[1]).toStartWith("after\n[exit");
});

test("a passed token works in the sandbox, and does not reach the model", async () => {
  const passed = ["NPM_TOKEN=q7ZkP2xLm9RtVb4N", "NODE_ENV=production"].flatMap((pair) => ["--env", pair]);
  const { results } = await world().run(["$ echo $NPM_TOKEN $NODE_ENV; printf $NPM_TOKEN | wc -c"], passed);
  expect(results[0]).toMatch(/^\[redacted .*NPM_TOKEN\] production\n16\n/);
});

test("a key in a shared start-up file is redacted, and the rest can be read and edited", async () => {
  const rest = 'alias ll="ls -alF"\nexport PATH="$HOME/.cargo/bin:$PATH" EDITOR=nano\neval "$(ssh-agent -s)"\n';
  const w = world({ "../dotfiles/bashrc": `export SHOP_API_KEY=q7ZkP2xLm9RtVb4N\n${rest}` });
  w.sh("ln -s dotfiles/bashrc ~/.bashrc");
  const command = "$ cat ~/dotfiles/bashrc; echo more >>~/dotfiles/bashrc";
  const { results, code } = await w.run([command], ["--share", "~/.bashrc", "--yes"]);
  expect(results[0]).toStartWith(`export SHOP_API_KEY=${MARK} SHOP_API_KEY]\n${rest}`);
  expect([code, w.read("../.bashrc")]).toEqual([0, `export SHOP_API_KEY=q7ZkP2xLm9RtVb4N\n${rest}more\n`]);
});

test("a key in an attached start-up file is redacted, though the file is not shared", async () => {
  const w = world({ "../dotfiles/zshrc": "export SHOP_API_KEY=q7ZkP2xLm9RtVb4N\n" });
  w.sh("ln -s dotfiles/zshrc ~/.zshrc");
  const { requests } = await w.run([], [], { task: "explain @~/.zshrc" });
  expect(requests[0].messages.at(-1).content).toContain(`export SHOP_API_KEY=${MARK} SHOP_API_KEY]`);
});
