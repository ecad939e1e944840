// Run by each Node that a run starts. Node's fetch and https ignore HTTPS_PROXY, but both open
// their connections with tls.connect, so this sends those through the run's proxy.
"use strict";
const net = require("node:net");
const tls = require("node:tls");
const { Duplex } = require("node:stream");

const { ORCHESTRATOR_PROXY, NO_PROXY = "" } = process.env;

function isExempt(host) {
  const domains = NO_PROXY.split(",").map((entry) => entry.replace(/^[*.]+|:443$/g, ""));
  return host === "::1" || domains.some((domain) => `.${host}`.endsWith(`.${domain}`));
}

// A stream to port 443 of `host`, which holds back what is written until the proxy has agreed.
function tunnelTo(host) {
  const proxy = new URL(ORCHESTRATOR_PROXY);
  const socket = net.connect({ host: proxy.hostname, port: proxy.port, noDelay: true });
  const stream = new Duplex({
    read: () => socket.resume(),
    write: (chunk, _, done) => socket.write(chunk, done),
    final: (done) => socket.end(done),
    destroy: (error, done) => (socket.destroy(), done(error)),
  });
  stream.cork();
  const target = `${net.isIPv6(host) ? `[${host}]` : host}:443`;
  const user = `${decodeURIComponent(proxy.username)}:${proxy.password}`;
  const authorization = `Proxy-Authorization: Basic ${Buffer.from(user).toString("base64")}`;
  socket.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n${authorization}\r\n\r\n`);
  let head = "";
  socket.on("data", (chunk) => {
    if (head.endsWith("\r\n\r\n")) return stream.push(chunk) || socket.pause();
    head += chunk;
    if (!head.includes("\r\n\r\n")) return;
    if (head.startsWith("HTTP/1.1 200")) stream.uncork();
    else stream.destroy(new Error(`cannot connect to ${target}: ${head.split("\r")[0]}`));
  });
  socket.on("end", () => stream.push(null));
  socket.on("error", (error) => stream.destroy(error));
  return { stream, socket };
}

const connect = tls.connect;
function connectThroughProxy(options, ...rest) {
  if (typeof rest[0] === "string" && typeof rest[1] === "object") {
    // The form that http2 uses: a port, a host and then the options.
    return connectThroughProxy({ ...rest[1], port: options, host: rest[0] }, ...rest.slice(2));
  }
  // Other ports are databases and the like, which no proxy would have carried.
  const isHttps = options?.host && Number(options.port) === 443 && !options.socket;
  if (!isHttps || options.path || isExempt(options.host)) return connect(options, ...rest);
  const { stream, socket } = tunnelTo(options.host);
  const secure = connect({ ...options, socket: stream }, ...rest);
  // An idle connection must not keep the process alive.
  secure.ref = () => (socket.ref(), secure);
  secure.unref = () => (socket.unref(), secure);
  return secure;
}

if (ORCHESTRATOR_PROXY) {
  tls.connect = connectThroughProxy;
  require("node:module").syncBuiltinESMExports();
}
