#include "types/flow.h"

namespace addrtop::types {
namespace {

using decode::FunctionCode;

// A loop settles in three sweeps, and each loop around it takes one or two more.
constexpr int most_sweeps = 16;

class Flow {
 public:
  Flow(const FunctionCode& code, Interpreter& interpreter)
      : code_(code),
        interpreter_(interpreter),
        dispatch_(static_cast<u32>(code.blocks().size())),
        nodes_(dispatch_ + 1) {
    link_blocks();
    if (interpreter.function().has_jump_tables()) link_tables();
    for (u32 root = 0; root < dispatch_; ++root) {
      if (!nodes_[root].is_reached) add_in_order(root);
    }
  }

  void settle() {
    bool has_changed = true;
    for (int sweep = 0; sweep < most_sweeps && std::exchange(has_changed, false); ++sweep) {
      for (const u32 number : order_) {
        if (std::exchange(nodes_[number].is_stale, false))
          has_changed = update(number) || has_changed;
      }
    }
    distrust_unsettled();
  }

 private:
  struct Way {
    u32 from;
    State::Trust trust;
  };
  // A block, or else `dispatch_`, through which each computed jump leads to each of their targets.
  struct Node {
    std::vector<Way> ways_in;
    std::vector<u32> next;
    u32 root = 0;  // the first block of those from which it was reached
    u32 rank = 0;  // in `order_`
    bool is_reached = false;
    bool is_stale = true;
    std::unique_ptr<State> before;  // of a loop's head, all that it has been
    std::unique_ptr<State> after;
  };

  void link(u32 from, u32 to, State::Trust trust) {
    nodes_[to].ways_in.push_back({from, trust});
    nodes_[from].next.push_back(to);
  }

  // Code that follows a call which never returns belongs to another way.
  void link_blocks() {
    const auto instructions = interpreter_.instructions();
    for (u32 block = 0; block < dispatch_; ++block) {
      std::optional<u32> doubtful;
      for (const FunctionCode::Edge& edge : code_.predecessors(block)) {
        if (edge.from == FunctionCode::elsewhere) continue;
        auto [first, last] = code_.blocks()[edge.from];
        while (last > first && instructions[last].is_padding) --last;
        const std::optional<bool> returns =
            edge.is_jump || instructions[last].flow != decode::Flow::call
                ? true
                : interpreter_.function().returns(last);
        if (!returns) doubtful = edge.from;
        if (returns.value_or(false)) link(edge.from, block, State::Trust::full);
      }
      if (doubtful) link(*doubtful, block, State::Trust::doubtful);
    }
  }

  void link_tables() {
    const auto instructions = interpreter_.instructions();
    for (u32 block = 0; block < dispatch_; ++block) {
      const auto [first, last] = code_.blocks()[block];
      if (instructions[last].flow == decode::Flow::computed_jump && !leaves_frame(first, last))
        link(block, dispatch_, State::Trust::strict);
    }
    for (u32 block = 1; block < dispatch_ && !nodes_[dispatch_].ways_in.empty(); ++block) {
      const auto is_from_elsewhere = [](const FunctionCode::Edge& edge) {
        return edge.from == FunctionCode::elsewhere;
      };
      if (nodes_[block].ways_in.empty() &&
          std::ranges::none_of(code_.predecessors(block), is_from_elsewhere))
        link(dispatch_, block, State::Trust::full);
    }
  }

  // A computed jump after an epilogue is a call.
  [[nodiscard]] bool leaves_frame(u32 first, u32 last) const {
    return std::ranges::any_of(
        interpreter_.instructions().subspan(first, last - first),
        [this](const decode::Instruction& instruction) {
          if (instruction.step)
            return instruction.step->pointer == interpreter_.sp() && instruction.memory->loads;
          return instruction.result && instruction.destinations[0] == interpreter_.sp() &&
                 static_cast<i64>(instruction.result->constant) > 0;
        });
  }

  // In reverse postorder, a block comes after all that lead to it, except around a loop.
  void add_in_order(u32 root) {
    std::vector<u32> finished;
    std::vector<std::pair<u32, std::size_t>> open{{root, 0}};
    nodes_[root].is_reached = true;
    while (!open.empty()) {
      const auto [number, seen] = open.back();
      const std::vector<u32>& next = nodes_[number].next;
      if (seen == next.size()) {
        finished.push_back(number);
        open.pop_back();
        continue;
      }
      ++open.back().second;
      if (!std::exchange(nodes_[next[seen]].is_reached, true)) open.emplace_back(next[seen], 0);
    }
    for (auto number = finished.rbegin(); number != finished.rend(); ++number) {
      nodes_[*number].root = root;
      nodes_[*number].rank = static_cast<u32>(order_.size());
      order_.push_back(*number);
    }
  }

  // Little is known in code that no known way leads to, so it takes nothing from the rest.
  State state_before(u32 number) {
    Node& node = nodes_[number];
    std::optional<State> state;
    if (node.before) {
      state = *node.before;
    } else if (node.root == number) {
      state = interpreter_.blank_state(code_.blocks()[number].first);
    }
    bool is_head = false;
    for (const auto [from, trust] : node.ways_in) {
      const Node& source = nodes_[from];
      if (source.root != node.root) continue;
      is_head = is_head || source.rank >= node.rank;
      if (!source.after) continue;
      if (state) {
        state->join(*source.after, trust, interpreter_.pool());
      } else {
        state = *source.after;
      }
    }
    if (is_head) node.before = std::make_unique<State>(state.value());
    return state.value();
  }

  // A change that has not yet arrived at a block may reach all that follow it.
  void distrust_unsettled() {
    std::vector<u32> open;
    std::ranges::copy_if(order_, std::back_inserter(open),
                         [this](u32 number) { return nodes_[number].is_stale; });
    while (!open.empty()) {
      const u32 number = open.back();
      open.pop_back();
      if (number != dispatch_) interpreter_.distrust(code_.blocks()[number]);
      for (const u32 next : nodes_[number].next) {
        if (!std::exchange(nodes_[next].is_stale, true)) open.push_back(next);
      }
    }
  }

  bool update(u32 number) {
    State state = state_before(number);
    if (number != dispatch_) {
      const FunctionCode::Block block = code_.blocks()[number];
      if (!state[interpreter_.sp()].is_exact(Value::Kind::frame))
        interpreter_.find_frame(state, block.first);
      interpreter_.run(block, state);
    }
    Node& node = nodes_[number];
    if (node.after && *node.after == state) return false;
    node.after = std::make_unique<State>(std::move(state));
    for (const u32 next : node.next) nodes_[next].is_stale = true;
    return true;
  }

  const FunctionCode& code_;
  Interpreter& interpreter_;
  u32 dispatch_;
  std::vector<Node> nodes_;
  std::vector<u32> order_;
};

}  // namespace

void follow_flow(const FunctionCode& code, Interpreter& interpreter) {
  Flow(code, interpreter).settle();
}

}  // namespace addrtop::types
