// The view follows new text until the user scrolls up, and again once they are back at the end.
const scroller = $("scroller");
let isFollowing = true;
let lastScrollTop = 0;

function setFollowing(follows) {
  isFollowing = follows;
  $("latest").hidden = follows;
}

function scrollToLatest() {
  setFollowing(true);
  scroller.scrollTop = scroller.scrollHeight;
  lastScrollTop = scroller.scrollTop;
}

scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2;
  if (isAtEnd) setFollowing(true);
  else if (scroller.scrollTop < lastScrollTop) setFollowing(false);
  lastScrollTop = scroller.scrollTop;
};

const growth = new ResizeObserver(() => isFollowing && scrollToLatest());
growth.observe($("turns"));
growth.observe(scroller);
$("latest").onclick = scrollToLatest;
