#include "support/browser.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>

namespace test {
namespace {

// Two frames after an input, its events have been handled and the page has been laid out.
const char* const script_start = R"((async () => {
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    const all = (selector) => [...document.querySelectorAll(selector)];
    const texts = (selector) => all(selector).map((found) => found.textContent);
    const named = (selector, text) => all(selector).find((found) => found.textContent.includes(text));
    const tip = () => (all("#tip")[0].hidden ? null : texts("#tip")[0]);
    const isInView = (found) => {
      const {top, bottom, left, right, width} = found.getBoundingClientRect();
      return width > 0 && top >= 0 && bottom <= innerHeight && left >= 0 && right <= innerWidth;
    };
)";

Arguments chromium_command() {
  Arguments command{"chromium",
                    "--headless",
                    "--disable-gpu",
                    "--disable-quic",
                    "--no-first-run",
                    "--disable-background-networking",
                    "--disable-component-update",
                    "--disable-sync",
                    "--disable-smooth-scrolling",
                    "--user-data-dir=profile",
                    "--remote-debugging-pipe"};
  if (::geteuid() == 0) command.emplace_back("--no-sandbox");
  return command;
}

}  // namespace

Browser::Browser(const std::string& page, int width, int height) {
  write_file("page.html", page);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::runtime_error("no socket pair");
  socket_ = ends[0];
  const timeval patience{120, 0};
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  // Chromium reads descriptor 3, and writes to 4.
  chromium_.emplace(chromium_command(), [&] {
    const int own = ::fcntl(ends[1], F_DUPFD_CLOEXEC, 5);
    for (const int number : {3, 4}) ::dup2(own, number);
  });
  ::close(ends[1]);

  const json tab = call("Target.createTarget", {{"url", "about:blank"}})["targetId"];
  session_ = call("Target.attachToTarget", {{"targetId", tab}, {"flatten", true}})["sessionId"];
  for (const char* method : {"Runtime.enable", "Log.enable", "Page.enable"})
    call(method, json::object());
  call("Emulation.setFocusEmulationEnabled", {{"enabled", true}});
  call("Emulation.setDeviceMetricsOverride",
       {{"width", width}, {"height", height}, {"deviceScaleFactor", 1}, {"mobile", false}});
  call("Page.navigate", {{"url", "file://" + std::filesystem::absolute("page.html").string()}});
  const json is_loaded{
      {"expression", R"(location.protocol === "file:" && document.readyState === "complete")"}};
  wait_until([&] { return call("Runtime.evaluate", is_loaded)["result"]["value"] == true; },
             "the page");
}

// Chromium exits when its pipe closes. Were it killed, its children could still be writing the
// profile while the test's folder is removed.
Browser::~Browser() {
  ::close(socket_);
  try {
    chromium_->finish();
  } catch (const std::exception&) {
    // Process kills what has not exited.
  }
}

json Browser::next_message() {
  while (unread_.find('\0') == std::string::npos) {
    std::array<char, 65536> bytes{};
    const ssize_t count = ::read(socket_, bytes.data(), bytes.size());
    if (count <= 0) throw std::runtime_error("chromium does not answer: " + chromium_->err());
    unread_.append(bytes.data(), static_cast<std::size_t>(count));
  }
  const std::size_t end = unread_.find('\0');
  json message = json::parse(unread_.substr(0, end));
  unread_.erase(0, end + 1);
  return message;
}

json Browser::call(const std::string& method, const json& parameters) {
  json request{{"id", ++last_id_}, {"method", method}, {"params", parameters}};
  if (!session_.empty()) request["sessionId"] = session_;
  const std::string bytes = request.dump() + '\0';
  if (::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes))
    throw std::runtime_error("chromium reads no more: " + chromium_->err());
  while (true) {
    json message = next_message();
    const std::string event = message.value("method", "");
    const bool is_complaint = event == "Runtime.exceptionThrown" ||
                              event == "Runtime.consoleAPICalled" || event == "Log.entryAdded";
    if (is_complaint || message.contains("error") || message["result"].contains("exceptionDetails"))
      throw std::runtime_error(request.dump() + " gave " + message.dump());
    if (message["id"] == last_id_) return message["result"];
  }
}

json Browser::ask(const std::string& script) {
  return call("Runtime.evaluate", {{"expression", script_start + script + "})()"},
                                   {"awaitPromise", true},
                                   {"returnByValue", true}})["result"]["value"];
}

void Browser::send_mouse(const std::string& type, const std::string& button) {
  call("Input.dispatchMouseEvent",
       {{"type", type}, {"x", x_}, {"y", y_}, {"button", button}, {"clickCount", 1}});
}

void Browser::point_at(const std::string& element) {
  const std::string find = "const found = " + element + ";";
  ask(find + R"(if (!isInView(found)) found.scrollIntoView({block: "center"});)");
  const json middle = ask(find + R"(const box = found.getBoundingClientRect();
                                    return [box.x + box.width / 2, box.y + box.height / 2];)");
  x_ = middle[0];
  y_ = middle[1];
  send_mouse("mouseMoved", "none");
}

void Browser::click(const std::string& element) {
  point_at(element);
  for (const char* type : {"mousePressed", "mouseReleased"}) send_mouse(type, "left");
}

void Browser::press(const std::string& key) {
  for (const char* type : {"keyDown", "keyUp"})
    call("Input.dispatchKeyEvent", {{"type", type}, {"key", key}});
}

void Browser::type(const std::string& text) {
  ask("document.activeElement.select();");
  call("Input.insertText", {{"text", text}});
}

}  // namespace test
