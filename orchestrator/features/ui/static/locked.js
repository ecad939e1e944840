// The page of a browser that has no token. It goes on once the app's link is pasted or opened.
addEventListener("storage", ({ key }) => key === "token" && location.reload());

const form = document.querySelector("form");
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = form.elements.link.value.match(/token=([\w-]+)/)?.[1];
  const answer = await fetch(location.href, { headers: { Authorization: `Bearer ${token}` } });
  if (answer.status === 403) return (document.querySelector("[role=alert]").hidden = false);
  localStorage.setItem("token", token);
  location.reload();
});
