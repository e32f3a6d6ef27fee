import { expect, test } from "bun:test";
import { generateKeyPairSync } from "node:crypto";
import { withoutCredentials as gitWithoutCredentials } from "../changes/git.ts";
import { MARK, Redactor } from "../common/redactor.ts";
import { withoutCredentials } from "../sandbox/network/credentials.ts";
import { secretsIn } from "../workspace/secret-values.ts";

const TOKEN = "tok_9fQ2xLm7Zr4Vb8Kd";
const mark = (label) => `${MARK} ${label}]`;
const KEY = generateKeyPairSync("rsa", { modulusLength: 1024 }).privateKey.export({ type: "pkcs8", format: "pem" });
const KEY_LINES = KEY.trim().split("\n").slice(1, -1);

function knowing(...values) {
  const redactor = new Redactor();
  for (const value of values) redactor.add(value, "NAME");
  return redactor;
}

function seeded(seed) {
  const below = (n) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * n);
  };
  const word = (letters, length) => Array.from({ length }, () => letters[below(letters.length)]).join("");
  return { below, word };
}

test.each([
  `API_TOKEN=${TOKEN}`,
  `\ufeffexport API_TOKEN="${TOKEN}" # mine\r\n`,
  `API_TOKEN=${TOKEN} # mine\r\nHOST=localhost\r\n`,
  `# OLD_SECRET='${TOKEN}'`,
  `db:\n  password: ${TOKEN}\n`,
  `{"auths":{"r.example":{"auth":"${TOKEN}"}}}`,
  `MNEMONIC=${TOKEN}`,
  `SMTP_PASSCODE=${TOKEN}`,
  `MASTERKEY=${TOKEN}`,
  `PRIVKEY=${TOKEN}`,
  `APPKEY=${TOKEN}`,
  `SIGNINGKEY=${TOKEN}`,
  `{"credentials":{"user":"someone","apiKey":"${TOKEN}"}}`,
  `[default]\naws_secret_access_key = ${TOKEN}`,
  `//r.example/:_authToken=${TOKEN}`,
  `machine r.example login someone password ${TOKEN}`,
  `<server><password>${TOKEN}</password></server>`,
  `db.example:5432:app:someone:${TOKEN}`,
  `DATABASE_URL=postgres://app:${TOKEN}@localhost/app`,
  `GITHUB_TOKEN=${TOKEN} make release`,
  `curl -H "Authorization: Bearer ${TOKEN}" r.example`,
  `${TOKEN}\n`,
  `deploy --token ${TOKEN} production-eu`,
  `: 1700000000:0;deploy --auth-token "${TOKEN}"`,
  `deploy \\\n  --api-key \\\n    ${TOKEN} \\\n  --region eu-central-1`,
  `keytool -storepass ${TOKEN} -list`,
  `set -gx API_TOKEN ${TOKEN}`,
  `aws configure set aws_secret_access_key ${TOKEN}`,
  `mysql -u someone -p${TOKEN} bookshop`,
  `sshpass -p ${TOKEN} ssh -p 22222222 r.example`,
  `docker login -u someone -p ${TOKEN} r.example`,
  `redis-cli -h r.example -a ${TOKEN}`,
  `curl -su someone:${TOKEN} r.example`,
  `ALTER USER someone WITH PASSWORD '${TOKEN}';`,
  `machine r.example\n  login someone\n  password ${TOKEN}`,
  `- name: API_TOKEN\n  value: ${TOKEN}\n- name: REGION\n  value: eu-central-1`,
  `<add key="ApiKey" value="${TOKEN}"/>`,
  `{"outputs": {"db_password": {\n  "value": "${TOKEN}"}}}`,
])("the secret is found in %j", (text) => {
  expect([...secretsIn(text).keys()].filter((value) => !value.includes(" "))).toEqual([TOKEN]);
});

test.each([
  `API_TOKEN=\`${TOKEN}\``,
  `password: >-\r\n  ${TOKEN}\r\n`,
  `tokens:\n- first\n- ${TOKEN}\n`,
  `{"api_keys": [\n  "${TOKEN}"\n]}`,
  `API_KEYS=other,${TOKEN}`,
  `secret = """${TOKEN}"""`,
  `DB="Server=a;Password=${TOKEN};Database=b"`,
  `TOKEN=\${TOKEN:-${TOKEN}}`,
  `API_KEY2=${TOKEN}`,
  `DB=postgres://app:${TOKEN.replace("_", "%5F")}@localhost/app`,
])("the secret is found within %j", (text) => {
  expect([...secretsIn(text).keys()]).toContain(TOKEN);
});

test.each([
  ["deploy \\\n  --password mountainhorse \\\n  --user a", "mountainhorse"],
  ["deploy \\\n  --password=mountainhorse \\\n  --user a", "mountainhorse"],
  ["PGPASSWORD=mountainhorse psql -h db", "mountainhorse"],
  ["password: 'it''s-me-99'", "it's-me-99"],
  ['{"password": "p\\u00e4ssw0rd\\/x"}', "pässw0rd/x"],
  ["DB=postgres://app:ab/cd+9ef@db/app", "ab/cd+9ef"],
  ['DB="Server=a;Password=Hunter2!;User Id=me"', "Hunter2!"],
  ["SECRET_KEY=/ab/cdEF9xQm2Zp8k3J9x7", "/ab/cdEF9xQm2Zp8k3J9x7"],
  ["PASSWORD=/hunter22", "/hunter22"],
  ["JWT_SECRET=my.secret.key", "my.secret.key"],
  ["key: mountainhorse", "mountainhorse"],
  [`DB_PASSWORD=\${DB_PASSWORD:-Hunter2!}`, "Hunter2!"],
  [`export DB_PASSWORD="\${FIRST:-\${SECOND:-mountainhorse}}"`, "mountainhorse"],
  [`: \${DB_PASSWORD:='Hunter2!'}`, "Hunter2!"],
  [`DB=postgres://app:\${GIVEN:-Hunter2!}@db/app`, "Hunter2!"],
])("%j holds %j", (text, value) => {
  expect([...secretsIn(text).keys()]).toContain(value);
});

test("a shell history's ordinary words are no secrets", () => {
  const history = `git commit -m 'fix password validation'
    git commit -m 'set token lifetimes'
    pg_dump --no-password bookshop
    mysql --password --database=bookshop
    mysql -p bookshop
    docker login --password-stdin registry.example
    gh auth login --with-token <token-file
    ansible-playbook --ask-vault-pass playbook --private-key deploy.pem
    aws secretsmanager get-secret-value --secret-id bookshop-db
    jq --sort-keys package.json`;
  expect([...secretsIn(history)]).toEqual([]);
});

test("a URL's password that holds a slash enters the sandbox in no setting", () => {
  for (const without of [withoutCredentials, gitWithoutCredentials])
    expect(without("https://u:ab/cd+9@r.example/simple")).toBe("https://r.example/simple");
});

test("a secret's key reaches no further than its own value", () => {
  const text = `auth:\n  region: eu-central-1a\nTOKEN= # see ticket-123456\nSSL_KEY=/etc/ssl/server2027.key
    {"token":"","id":"project-123456"}\nPASSWORD=\${DB_PASSWORD_2027}\nTOKEN=\ngit switch feature-123456`;
  expect([...secretsIn(text).keys()].filter((value) => /^[\w/.-]+$/.test(value))).toEqual([]);
});

test("a passphrase is found whole", () => {
  expect([...secretsIn("PASSPHRASE=mountain horse battery\n")]).toEqual([["mountain horse battery", "PASSPHRASE"]]);
});

test("ordinary values are no secrets, whatever their keys", () => {
  const settings = `DB_HOST=localhost
    NODE_ENV=production
    POSTGRES_PASSWORD=postgres
    DB_USER=bookshop
    DB_PASSWORD=bookshop
    AUTH_ENABLED=true
    TOKEN_URL=https://login.example/token
    TOKEN_EXPIRES_IN=86400000
    MAX_TOKENS=100000
    JWT_SECRET_ALGORITHM=sha256
    SSL_KEY=/etc/ssl/server.key
    STRIPE_PUBLIC_KEY=pk_test_123456
    API_KEY=your-api-key-here
    SECRET=xxxxxxxxxx
    OTHER_SECRET=\${API_KEY}
    THIRD_SECRET=\${API_KEY:-$OTHER_SECRET}
    ADMIN_PASSWORD=\${ADMIN_PASSWORD:-changeme}
    REGION=\${REGION:-eu-central-1}
    EMPTY_TOKEN=
    STRIPE_KEY= # needed for payments
    AUTHOR=Somebody1`;
  expect([...secretsIn(settings)]).toEqual([]);
});

test.each([
  "GOOGLE_APPLICATION_CREDENTIALS=service-account.json",
  "GOOGLE_APPLICATION_CREDENTIALS=/Users/Me/MyApp/firebase-3fa9c1d2.json",
  "SSL_KEY=certs/server.key",
  'export SSH_KEY="$HOME/.ssh/id_ed25519"',
  `GOOGLE_APPLICATION_CREDENTIALS=\${GIVEN_TOKEN:-$PWD/keys/firebase.json}`,
  "AUTH_REDIRECT=/dashboard",
  "AUTH_SERVER=http://localhost:8080",
  "WEBHOOK_URL=http://localhost:3000/api/webhook",
  "TOKEN=/var/run/secrets/k8s/Token",
  "grep -r password > results.log",
])("a value that names a place is no secret: %s", (text) => {
  expect([...secretsIn(text)]).toEqual([]);
});

test.each([
  "AUTH_DRIVER=database",
  "AUTH_STRATEGY=credentials",
  "TOKENIZER=cl100k_base",
  "PARTITION_KEY=user_id",
  "keyAlias=bookshop",
  '{"range_key": "created_at", "key_usage": "ENCRYPT_DECRYPT"}',
])("a key that only sounds secret has no secret: %s", (text) => {
  expect([...secretsIn(text)]).toEqual([]);
});

test("a value is removed as it stands in JSON, in a URL and in base64", () => {
  const value = 'pä"ss/word1';
  const text = `${JSON.stringify(value)} ${encodeURIComponent(value)} ${Buffer.from(value).toString("base64")}`;
  expect(knowing(value).redact(text)).toBe(`"${mark("NAME")}" ${mark("NAME")} ${mark("NAME")}`);
});

test.each([
  ["a form", "P@ss wörd!1", "P%40ss+w%C3%B6rd%211"],
  ["Python's quote", "wJalr/K7MD+bPx", "wJalr/K7MD%2BbPx"],
  ["Python's JSON", "grüße2024", String.raw`gr\u00fc\u00dfe2024`],
  ["PHP's JSON", "wJalr/K7MD+bPx", String.raw`wJalr\/K7MD+bPx`],
  ["Go's JSON", "&Tr0ub4dor>", String.raw`\u0026Tr0ub4dor\u003e`],
  ["what bash's export lists", 'Tr0ub$d"or`', 'Tr0ub\\$d\\"or\\`'],
])("a value is removed as it stands in %s", (_, value, escaped) => {
  expect(knowing(value).redact(`%20\\n${escaped}%20 ${escaped}`)).toBe(`%20\\n${mark("NAME")}%20 ${mark("NAME")}`);
});

test.each([
  `DB_CREDENTIALS='{"username": "bookshop", "password": "Zq8xk2LmPw"}'`,
  JSON.stringify({ secret_string: JSON.stringify({ username: "bookshop", password: "Zq8xk2LmPw" }) }),
])("a secret that is JSON within quotes is read by its own keys: %s", (text) => {
  expect([...secretsIn(text)]).toEqual([["Zq8xk2LmPw", "password"]]);
});

test.each([
  ["pull https://u:TOKEN@r.example/a: done", "pull https://u:*@r.example/a: done"],
  ["redis://:p@ss#1@cache:6379", "redis://:*@cache:6379"],
  ["https://u:ab/cd+9/@r.example/@scope/a", "https://u:*@r.example/@scope/a"],
  ["https://me:/abcd@r.example", "https://me:*@r.example"],
  ["https://u:a/b@c@r.example", "https://u:*@r.example"],
  ["https://u:pa55@r.example/a@b", "https://u:*@r.example/a@b"],
  ["postgres://u:p,a|s;s@db/a", "postgres://u:*@db/a"],
  ["smb://DOMAIN;u:pa55@files", "smb://DOMAIN;u:*@files"],
  ["postgres://u:12/p@ss/w@db:5432/a?user=a@b", "postgres://u:*@db:5432/a?user=a@b"],
  [`https://${TOKEN}@r.example`, "https://*@r.example"],
  [`https://${TOKEN}:x-oauth-basic@r.example`, "https://*:x-oauth-basic@r.example"],
  [`https://r.example/?a=1&access_token=${TOKEN}&b=2`, "https://r.example/?a=1&access_token=*&b=2"],
  [`https://r.example/?refresh_token=${TOKEN}`, "https://r.example/?refresh_token=*"],
  [`https://r.example/?X-Amz-Security-Token=${TOKEN}`, "https://r.example/?X-Amz-Security-Token=*"],
  [`https://r.example/#access_token=${TOKEN}`, "https://r.example/#access_token=*"],
  [`https://r.example/?a=1&amp;token=${TOKEN}`, "https://r.example/?a=1&amp;token=*"],
  [`https://r.example/?a=1\\u0026token=${TOKEN}`, "https://r.example/?a=1\\u0026token=*"],
  [`https://r.example/cb#id_token=${TOKEN}`, "https://r.example/cb#id_token=*"],
  [`https://r.example/?x-api-key=${TOKEN}`, "https://r.example/?x-api-key=*"],
  [`https://r.example/?key=${TOKEN}`, "https://r.example/?key=*"],
  [`https://r.example/?refresh_token=1//${TOKEN}&b=2`, "https://r.example/?refresh_token=*&b=2"],
  ["jdbc:mysql://db/a?password=Made@up123", "jdbc:mysql://db/a?password=*"],
  [`https://r.example/?token=123456789:${TOKEN}: refused`, "https://r.example/?token=*: refused"],
  ...["pwd", "passwd", "pass", "app_key", "auth", "jwt"].map((name) => [`/a?${name}=${TOKEN}`, `/a?${name}=*`]),
  ["jdbc:sqlserver://db:1433;user=sa;password=Made4up123;a=b", "jdbc:sqlserver://db:1433;user=sa;password=*;a=b"],
  ["Server=(local);Password=Made4up123;Data=(a)", "Server=(local);Password=*;Data=(a)"],
  ["jdbc:mysql://db/a?password=Made!up123", "jdbc:mysql://db/a?password=*"],
])("the credential is removed from %s", (text, expected) => {
  expect(knowing().redact(text)).toBe(expected.replace("*", mark("credential")));
});

test.each([
  "ssh://git@r.example/a",
  "https://r.example/?pageToken=abcd1234&next_token=abcd1234&sort_key=column12",
  "https://r.example/?key=uploads/2024/a.png",
  "https://r.example/?key=user:1234:name&bypass=cache123&token=:oauth2_token",
  "#DB_PASSWORD=example123\n  #token=oauth2_token\nthis.#signature=sha256sum(body)",
  "user=name();password=base64.b64decode(text);pwd=md5_digest()",
  "http://localhost:3000/@scope/a http://localhost:80?to=a@b.example",
  "http://[::1]:3000/a@b http://$HOST:$PORT/a@b http://{host}:{port}/@a http://localhost:PORT/@vite/client",
  "file://C:/app/node_modules/@types postgres://db:5432/a?user=a@b redis://a:6379/0,http://b/c@d",
  '["http://localhost:3000","a@b.example"]',
  "postgres://user:password@localhost postgres://$USER:$PASSWORD@db amqp://{user}:{password}@{host}",
  'const pem = "-----BEGIN PRIVATE KEY-----\\n" + privateKeyBody + "\\n-----END PRIVATE KEY-----";',
  KEY.replaceAll("PRIVATE", "PUBLIC"),
  KEY.replaceAll("PRIVATE KEY", "CERTIFICATE").slice(0, 400),
  KEY.replaceAll("PRIVATE KEY", "CERTIFICATE").slice(400),
  `${Bun.SHA256.hash("", "hex")}\nintegrity sha384-${Bun.SHA384.hash("", "base64")}\n`,
  "/home/me/src/main/java/org/example/Shop2/service/OrderServiceImp",
  "redis://localhost:6379/0,ops@example.com",
  "postgres://db:5432/shop;ops@example.com postgres://db:$PORT/shop|ops@example.com",
  "https://shop24.example.com,john.smith@example.com https://shop24.example.com;bob@example.com",
  "https://example.com,2024-01-01T10:00:00,ops@example.com",
  "uses: docker://alpine:3.18@sha256:02bb6f42",
  "postgres://app:$S3_PASSWORD@db postgres://%v:%v@%v postgres://postgres:[YOUR-PASSWORD]@db",
])("what holds no secret stays: %#", (text) => {
  expect(knowing(TOKEN).redact(text)).toBe(text);
});

test.each([
  ["whole", KEY],
  ["in JSON", JSON.stringify({ key: KEY })],
  ["from grep", KEY.replace(/^/gm, "deploy/notes.txt:12:")],
  ["its start", KEY.slice(0, 400)],
  ["its end", KEY.split("\n").slice(5).join("\n")],
  ["its middle", KEY_LINES.slice(2, 6).join("\n")],
  ["one line", `${KEY_LINES[3]}\r\n`],
  ["its middle in a diff", `@@ -3,2 +3,2 @@\n-${KEY_LINES[3]}\n+${KEY_LINES[4]}\n ${KEY_LINES[5]}\n`],
  ["its middle from grep", `a.txt-3-${KEY_LINES[3]}\na.txt:4:${KEY_LINES[4]}\n`],
  ["its middle in JSON", JSON.stringify(KEY_LINES.slice(2, 6).join("\n"))],
  ["its middle after a certificate", `${KEY.replaceAll("PRIVATE KEY", "CERTIFICATE").slice(-26)}${KEY_LINES[3]}`],
])("a private key is removed: %s", (_, text) => {
  const result = knowing().redact(text);
  expect(result).toContain(mark("private key"));
  expect(KEY_LINES.filter((line) => result.includes(line.slice(0, 12)))).toEqual([]);
});

test("lines from the middle of a hidden key are removed", () => {
  expect(knowing(...secretsIn(KEY).keys()).redact(KEY_LINES[3])).toBe(mark("NAME"));
});

test("random texts lose their secrets and nothing else, however they are cut", () => {
  const { below, word } = seeded(7);
  for (let round = 0; round < 300; round++) {
    const values = Array.from({ length: 1 + below(5) }, () => word("ABCDEF$*(Ж", 8 + below(30)));
    const redactor = knowing(...values);
    const between = Array.from({ length: 6 }, () => word("xyz \né", 1 + below(20)));
    const text = between.reduce((all, part) => all + values[below(values.length)] + part);
    const redacted = redactor.redact(text);
    expect(redacted).toBe(between.join(mark("NAME")));
    expect(redactor.redact(redacted)).toBe(redacted);

    const [first, second] = [below(text.length), below(text.length)].sort((a, b) => a - b);
    const { head, tail } = redactor.redactEnds({ head: text.slice(0, first), tail: text.slice(second), skipped: 1 });
    const pieces = [text.slice(0, first), text.slice(first, second), text.slice(second)].map(redactor.stream());
    for (const part of [head, tail, ...pieces]) expect(part.replaceAll(mark("NAME"), " ")).not.toMatch(/[A-F$*(Ж]{4}/);
  }
});

test("a stream loses a URL's password and a private key that come in pieces", () => {
  const pieces = ["https://u:pa/55", "w0rd@r.example\n", ...KEY.split(/(?<=\n)/)].map(knowing().stream());
  expect(pieces.join("")).not.toMatch(/55|w0rd|[\w+/]{20}/);
});

test("long, repetitive input takes no longer than its size warrants", () => {
  const redactor = knowing(...Array.from({ length: 2000 }, (_, n) => `tok_live_${Bun.hash(`${n}`)}`));
  const units = ["a", " ", "://a:", "://a:@", "?key=", "key=", 'key="', "key: ", "tok_live_", "a:1:", "\n"];
  units.push("${a:-", `\${A_KEY:-a}`);
  units.push("--token ", "--a", "set A_TOKEN ", "mysql ", "curl ", "login a ", "redis://a:/@", "://a:/@a", "key='");
  for (const unit of [...units, "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"]) {
    const text = unit.repeat(2 ** 18 / unit.length);
    const start = performance.now();
    secretsIn(redactor.redact(text));
    expect([unit, performance.now() - start < 2000]).toEqual([unit, true]);
  }
});

test.each([
  ["https://alice@bitbucket.org/a/b.git", "https://alice@bitbucket.org/a/b.git"],
  ["https://alice:pw@bitbucket.org/a/b.git", "https://bitbucket.org/a/b.git"],
  ["https://alice@example.com:pw@example.com/a", "https://example.com/a"],
  ["https://abcdefghijklmnopqrst@example.com/a", "https://example.com/a"],
])("git's settings show the remote %s as %s", (url, shown) => {
  expect(gitWithoutCredentials(`url = ${url}`)).toBe(`url = ${shown}`);
});
