// Switches between the chat and the log, and starts the page.
function showLog(isOpen) {
  $("log").hidden = !isOpen;
  $("chat").hidden = isOpen;
  $("show-log").ariaExpanded = isOpen;
  if (narrowScreen.matches) showSettings(false);
  if (isOpen) refreshLog();
}

$("show-log").onclick = () => showLog($("log").hidden);
$("close-log").onclick = () => showLog(false);
$("new-chat").onclick = () => {
  showLog(false);
  newChat();
};

showLog(false);
await watchServer();
// Not before: if the server wants a key, that is what the user types first.
if (document.activeElement === document.body) focusNextField();
