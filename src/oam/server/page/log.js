// The request log of a server that runs with --debug.

function indented(body) {
  try {
    return JSON.stringify(JSON.parse(body, keepingDigits), null, 2);
  } catch {
    return body; // the log keeps only the start of a long body, which is then no longer JSON
  }
}

function logRow(entry) {
  const cells = [
    element("span", "", new Date(entry.timestamp).toLocaleTimeString()),
    element("span", entry.status < 400 ? "" : "error", entry.status),
    element("span", "path", entry.path.replace(/\/stream$/, "")),
    element("span", "", `${entry.duration_ms} ms`),
  ];
  const row = element("details", "", element("summary", "", ...cells));
  const { request_body: asked = "", response_body: answered = "" } = entry;
  const parts = {
    Error: entry.error,
    Reply: entry.stream ? answered : indented(answered),
    Events: entry.events.join("\n"),
    Request: indented(asked),
  };
  for (const [title, text] of Object.entries(parts)) {
    if (text) row.append(element("h3", "", title), element("pre", title.toLowerCase(), text));
  }
  return row;
}

async function refreshLog() {
  try {
    const { data } = await requestJson("v1/logs?limit=200");
    // A stream has two entries, and the closing one has all that the first has.
    const entries = data.filter((entry) => !entry.stream || entry.path.endsWith("/stream"));
    const rows = entries.reverse().map(logRow);
    $("requests").replaceChildren(...(rows.length ? rows : ["There have been no requests yet."]));
  } catch (error) {
    $("requests").replaceChildren(element("p", "error", error.message));
  }
}

$("refresh-log").onclick = refreshLog;
