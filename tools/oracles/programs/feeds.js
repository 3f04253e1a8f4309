// A social network's back end: users in a map, their posts, and ranked feeds that go out as JSON.
"use strict";

const userCount = 100000;
let seed = 1;
const below = (limit) => (seed = (Math.imul(seed, 1103515245) + 12345) & 0x3fffffff, (seed >> 6) % limit);

class User {
  constructor(name) {
    this.name = name;
    this.follows = [];
    this.posts = [];
    this.interests = new Set([below(50), below(50), below(50)]);
  }
}

const names = Array.from({ length: userCount }, (_, id) => `user-${id}`);
const users = new Map(names.map((name) => [name, new User(name)]));
const anyUser = () => users.get(names[below(userCount)]);
for (const user of users.values()) user.follows = Array.from({ length: 5 + below(20) }, anyUser);

function post(author, time) {
  author.posts.push({ author, time, topic: below(50), likes: 0, text: `post ${time}` });
  if (author.posts.length > 4) author.posts.shift();
}

function feedOf(reader, time) {
  const candidates = [];
  for (const author of reader.follows) {
    for (const each of author.posts) {
      const score = (each.likes + (reader.interests.has(each.topic) ? 10 : 1)) / (time - each.time + 1);
      candidates.push({ post: each, score });
    }
  }
  return candidates.sort((a, b) => b.score - a.score).slice(0, 5).map((each) => each.post);
}

let sent = 0;
for (let time = 0; time < 3 * userCount; ++time) post(anyUser(), time);
for (let time = 3 * userCount; ; ++time) {
  post(anyUser(), time);
  const feed = feedOf(anyUser(), time);
  if (feed.length > 0) feed[below(feed.length)].likes += 1;
  sent += JSON.stringify(feed.map(({ author, text, likes }) => ({ by: author.name, text, likes }))).length;
  if (time === 3.5 * userCount) require("fs").writeSync(1, `ready after ${sent} bytes\n`);
}
