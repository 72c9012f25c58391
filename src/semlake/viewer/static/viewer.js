// The pages work without this script. It keeps the list of studies current, and fills in large layers.
const PAUSE_MS = 3000;

async function fetched(address, headers = {}) {
  return new DOMParser().parseFromString(await (await fetch(address, { headers })).text(), "text/html");
}

async function keepCurrent(part) {
  let shown = part.innerHTML;
  for (;;) {
    await new Promise(wake => setTimeout(wake, PAUSE_MS));
    if (document.hidden) continue;
    const fresh = await fetched(location.href).then(page => page.querySelector("[data-live]"), () => null);
    document.body.classList.toggle("lost", !fresh);
    if (!fresh || fresh.innerHTML === shown) continue;
    const controls = () => [...part.querySelectorAll("a, summary")];
    const focused = controls().find(control => control === document.activeElement)?.outerHTML;
    const opened = [...part.querySelectorAll("details[open]")].map(fold => fold.id);
    shown = fresh.innerHTML;
    part.replaceChildren(...fresh.childNodes);
    for (const fold of part.querySelectorAll("details")) fold.open = opened.includes(fold.id);
    controls().find(control => control.outerHTML === focused)?.focus({ preventScroll: true });
  }
}

// Every eighth layer comes first, so that the course over depth shows early.
async function fillIn(links) {
  const row = link => link.closest("tr").sectionRowIndex;
  const turn = link => [8, 4, 2, 1].findIndex(step => row(link) % step === 0);
  for (const link of links.sort((a, b) => turn(a) - turn(b) || row(a) - row(b))) {
    const found = await fetched(link.href, { "X-Part": "1" })
      .then(page => page.querySelector("main .neighbors, main .note"), () => null);
    if (!found) continue;
    const hadFocus = link === document.activeElement;
    link.replaceWith(found);
    if (hadFocus) found.querySelector("a")?.focus();
  }
}

document.querySelectorAll("[data-live]").forEach(keepCurrent);
fillIn([...document.querySelectorAll("a[data-fetch]")]);
