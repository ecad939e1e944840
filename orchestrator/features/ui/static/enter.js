"use strict";
// Opening an address sends no token. This asks for the same address with one, and writes the answer
// while the browser is still reading the page, so that it loads, scrolls and focuses as any other.
{
  const address = new URL(location);
  const tokens = [address.searchParams.get("token"), localStorage.getItem("token")].filter(Boolean);
  address.searchParams.delete("token");

  const answer = new XMLHttpRequest();
  for (const token of tokens.length ? tokens : ["none"]) {
    answer.open("GET", address, false);
    answer.setRequestHeader("Accept", "text/html");
    answer.setRequestHeader("Authorization", `Bearer ${encodeURIComponent(token)}`);
    answer.send();
    if (answer.status !== 403) {
      localStorage.setItem("token", token);
      break;
    }
  }
  history.replaceState(history.state, "", answer.responseURL + address.hash);
  document.write(answer.responseText);
}
