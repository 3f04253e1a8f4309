#include "flow/etm_decoder.h"

#ifdef ADDRTOP_WITH_OPENCSD

#include <opencsd/c_api/opencsd_c_api.h>

#include <algorithm>
#include <bit>
#include <map>

#include "system/late_library.h"

namespace addrtop::flow {
namespace {

struct OpenCsd {
  LateLibrary library{"libopencsd_c_api.so." + std::to_string(OCSD_VER_MAJOR)};
  ADDRTOP_LATE_FUNCTION(ocsd_create_dcd_tree);
  ADDRTOP_LATE_FUNCTION(ocsd_destroy_dcd_tree);
  ADDRTOP_LATE_FUNCTION(ocsd_dt_create_decoder);
  ADDRTOP_LATE_FUNCTION(ocsd_dt_attach_packet_callback);
  ADDRTOP_LATE_FUNCTION(ocsd_dt_set_gen_elem_outfn);
  ADDRTOP_LATE_FUNCTION(ocsd_dt_add_callback_trcid_mem_acc);
  ADDRTOP_LATE_FUNCTION(ocsd_dt_process_data);
};

const OpenCsd& opencsd() {
  static const OpenCsd functions;
  return functions;
}

// Turns the runs of instructions that OpenCSD finds in one unit's trace into the steps between
// them.
class UnitFlow {
 public:
  UnitFlow(const EtmUnit& unit, bool tells_cpu, TraceLosses& losses)
      : unit_(unit), losses_(losses) {
    if (tells_cpu) moment_.cpu = unit.cpu;
  }

  [[nodiscard]] const Moment& moment() const { return moment_; }

  // Each taken branch is an atom, whether or not the code is there to place it.
  void count(const ocsd_etmv4_i_pkt& packet, u32 size, const u8* bytes) {
    const bool is_atom = packet.type >= ETM4_PKT_I_ATOM_F6 && packet.type <= ETM4_PKT_I_ATOM_F3;
    if (is_atom)
      taken_atoms_ +=
          static_cast<u64>(std::popcount(packet.atom.En_bits & ((u64{1} << packet.atom.num) - 1)));
    note_target(packet, is_atom);
    switch (packet.type) {
      case ETM4_PKT_I_OVERFLOW: ++losses_.overflows; break;
      case ETM4_PKT_I_NOTSYNC:
        losses_.skipped_bytes += size - static_cast<u64>(std::count(bytes, bytes + size, 0));
        break;
      case ETM4_PKT_I_BAD_SEQUENCE:
      case ETM4_PKT_I_BAD_TRACEMODE:
      case ETM4_PKT_I_RESERVED:
      case ETM4_PKT_I_RESERVED_CFG: ++losses_.damaged_places; break;
      default: break;
    }
  }

  void take(const ocsd_generic_trace_elem& element, Follower& follower) {
    switch (element.elem_type) {
      case OCSD_GEN_TRC_ELEM_INSTR_RANGE: return take_run(element, follower);
      case OCSD_GEN_TRC_ELEM_ADDR_NACC:
        arrive(element.st_addr, follower);
        state_ = State::skimming;
        return;
      case OCSD_GEN_TRC_ELEM_EXCEPTION: return take_exception(element, follower);
      case OCSD_GEN_TRC_ELEM_TRACE_ON:
        leave_for(std::exchange(target_before_pause_, 0), follower);
        return interrupt(
            element.trace_on_reason == TRACE_ON_OVERFLOW ? State::unknown : State::entering,
            follower);
      case OCSD_GEN_TRC_ELEM_NO_SYNC:
      case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
      case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN: return interrupt(State::unknown, follower);
      case OCSD_GEN_TRC_ELEM_PE_CONTEXT: return take_context(element.context);
      case OCSD_GEN_TRC_ELEM_TIMESTAMP:
        if (unit_.has_system_time) moment_.ticks = element.timestamp;
        return;
      default: return;
    }
  }

  void end_piece(Follower& follower) {
    leave_for(std::exchange(last_target_, 0), follower);
    interrupt(State::unknown, follower);
    losses_.unplaced_branches += taken_atoms_ - std::min(taken_atoms_, placed_atoms_);
    taken_atoms_ = placed_atoms_ = 0;
    moment_.tid.reset();
  }

 private:
  enum class State {
    unknown,
    entering,   // the trace has just been enabled
    skimming,   // in missing code
    running,    // `address_` is next
    branching,  // from `address_`
  };

  // OpenCSD tells of a target only once something runs there, which outside the traced code is
  // never.
  void note_target(const ocsd_etmv4_i_pkt& packet, bool is_atom) {
    const bool is_address =
        (packet.type >= ETM4_PKT_I_ADDR_CTXT_L_32IS0 &&
         packet.type <= ETM4_PKT_I_ADDR_CTXT_L_64IS1) ||
        (packet.type >= ETM4_PKT_I_ADDR_MATCH && packet.type <= ETM4_PKT_I_ADDR_L_64IS1);
    if (packet.type == ETM4_PKT_I_TRACE_ON) target_before_pause_ = std::exchange(last_target_, 0);
    if (is_atom || packet.type == ETM4_PKT_I_EXCEPT) last_target_ = 0;
    if (is_address && follows_atom_) last_target_ = packet.v_addr.val;
    follows_atom_ = is_atom;
  }

  void leave_for(u64 target, Follower& follower) {
    if (target == 0 || (state_ != State::branching && state_ != State::skimming)) return;
    arrive(target, follower);
    state_ = State::unknown;
  }

  void arrive(u64 address, Follower& follower) {
    if (state_ == State::running && address == address_) return;
    if (state_ == State::skimming) ++placed_atoms_;
    const bool is_branch = state_ != State::unknown && state_ != State::running;
    follower.on_step(moment_, {state_ == State::branching ? address_ : 0, address, is_branch});
  }

  void interrupt(State next, Follower& follower) {
    if (state_ == State::branching) follower.on_step(moment_, {address_, 0});
    state_ = next;
  }

  void take_run(const ocsd_generic_trace_elem& run, Follower& follower) {
    arrive(run.st_addr, follower);
    // Barriers and some other instructions have an atom too.
    if (run.last_instr_exec != 0 && run.last_i_type != OCSD_INSTR_OTHER) ++placed_atoms_;
    const bool is_branch =
        run.last_i_type == OCSD_INSTR_BR || run.last_i_type == OCSD_INSTR_BR_INDIRECT;
    state_ = is_branch && run.last_instr_exec != 0 ? State::branching : State::running;
    address_ = state_ == State::branching ? run.en_addr - run.last_instr_sz : run.en_addr;
  }

  void take_exception(const ocsd_generic_trace_elem& exception, Follower& follower) {
    constexpr u32 system_call = 2;
    if (exception.excep_ret_addr == 0) return interrupt(State::entering, follower);
    // The address is where the program will go on, which after a branch is its target.
    if (state_ == State::branching || state_ == State::entering)
      arrive(exception.en_addr, follower);
    address_ = exception.en_addr - (exception.exception_number == system_call ? 4 : 0);
    state_ = State::branching;
  }

  // A kernel at EL2 writes the thread's id where a hypervisor would write that of its guest.
  void take_context(const ocsd_pe_context& context) {
    constexpr u32 tid_in_vmid = 1U << 15;
    if ((unit_.configr & tid_in_vmid) != 0) {
      if (context.vmid_valid != 0) moment_.tid = context.vmid;
    } else if (context.ctxt_id_valid != 0) {
      moment_.tid = context.context_id;
    }
  }

  EtmUnit unit_;
  TraceLosses& losses_;
  Moment moment_;
  State state_ = State::unknown;
  u64 address_ = 0;
  bool follows_atom_ = false;
  u64 last_target_ = 0;
  u64 target_before_pause_ = 0;
  u64 taken_atoms_ = 0;
  u64 placed_atoms_ = 0;
};

class EtmDecoder final : public TraceDecoder {
 public:
  EtmDecoder(const std::vector<EtmUnit>& units, bool has_frames, TraceLosses& losses)
      : has_frames_(has_frames),
        losses_(losses),
        tree_(opencsd().ocsd_create_dcd_tree(
                  has_frames ? OCSD_TRC_SRC_FRAME_FORMATTED : OCSD_TRC_SRC_SINGLE,
                  OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC),
              opencsd().ocsd_destroy_dcd_tree) {
    for (const EtmUnit& unit : units) {
      if (has_frames || flows_.empty()) add_unit(unit);
    }
    opencsd().ocsd_dt_set_gen_elem_outfn(tree_.get(), on_element, this);
    opencsd().ocsd_dt_add_callback_trcid_mem_acc(tree_.get(), 0, ~u64{0}, OCSD_MEM_SPACE_ANY,
                                                 read_code, this);
  }

  void start(Bytes piece) override {
    const std::size_t cut_frame = has_frames_ ? piece.size() % OCSD_DFRMTR_FRAME_SIZE : 0;
    rest_ = piece.first(flows_.empty() ? 0 : piece.size() - cut_frame);
    losses_.skipped_bytes += piece.size() - rest_.size();
  }

  bool advance(Follower& follower) override {
    constexpr std::size_t portion = 16 * OCSD_DFRMTR_FRAME_SIZE;
    follower_ = &follower;
    const Bytes part = rest_.first(std::min(rest_.size(), portion));
    rest_ = rest_.subspan(part.size());
    const bool has_failed = !part.empty() && !process(OCSD_OP_DATA, part);
    if (has_failed) ++losses_.damaged_places;
    if (rest_.empty() && !has_failed) process(OCSD_OP_EOT, {});
    if (rest_.empty() || has_failed) {
      process(OCSD_OP_RESET, {});
      for (auto& [id, flow] : flows_) flow.end_piece(follower);
    }
    return !rest_.empty();
  }

 private:
  static constexpr u8 lone_id = 0x10;
  static constexpr u8 first_reserved_id = 0x70;

  void add_unit(const EtmUnit& unit) {
    const u8 id = has_frames_ ? static_cast<u8>(unit.id & 0x7f) : lone_id;
    if (id == 0 || id >= first_reserved_id || flows_.contains(id)) return;
    // ETE is ETM's version 5, which it tells in another register. Made under its own name, the same
    // decoder takes no callback for packets.
    const u32 idr1 = unit.is_ete ? (unit.idr1 & ~0xff0U) | (unit.devarch >> 4 & 0xf00) |
                                       (unit.devarch >> 12 & 0xf0)
                                 : unit.idr1;
    // From version 4.4 on, a core may authenticate the targets of its branches.
    const ocsd_arch_version_t architecture = (idr1 & 0xff0) >= 0x440 ? ARCH_AA64 : ARCH_V8;
    const ocsd_etmv4_cfg config{unit.idr0,    idr1, unit.idr2,    unit.idr8,      0, 0, 0, 0, 0,
                                unit.configr, id,   architecture, profile_CortexA};
    u8 channel = 0;
    if (opencsd().ocsd_dt_create_decoder(tree_.get(), OCSD_BUILTIN_DCD_ETMV4I,
                                         OCSD_CREATE_FLG_FULL_DECODER, &config,
                                         &channel) != OCSD_OK)
      return;
    UnitFlow& flow = flows_.try_emplace(id, unit, has_frames_, losses_).first->second;
    opencsd().ocsd_dt_attach_packet_callback(tree_.get(), channel, OCSD_C_API_CB_PKT_MON,
                                             reinterpret_cast<void*>(on_packet), &flow);
  }

  bool process(ocsd_datapath_op_t operation, Bytes bytes) {
    u32 used = 0;
    const ocsd_datapath_resp_t response = opencsd().ocsd_dt_process_data(
        tree_.get(), operation, position_, static_cast<u32>(bytes.size()),
        reinterpret_cast<const u8*>(bytes.data()), &used);
    position_ += static_cast<ocsd_trc_index_t>(bytes.size());
    return OCSD_DATA_RESP_IS_CONT(response);
  }

  UnitFlow* flow_of(u8 id) {
    const auto found = flows_.find(has_frames_ ? id : lone_id);
    return found == flows_.end() ? nullptr : &found->second;
  }

  // OpenCSD hands back as constant what it was given.
  template <typename Owner>
  static Owner& owner_of(const void* context) {
    return *static_cast<Owner*>(const_cast<void*>(context));
  }

  static void on_packet(const void* context, ocsd_datapath_op_t operation,
                        ocsd_trc_index_t /*position*/, const void* packet, u32 size,
                        const u8* bytes) {
    if (operation == OCSD_OP_DATA && packet != nullptr)
      owner_of<UnitFlow>(context).count(*static_cast<const ocsd_etmv4_i_pkt*>(packet), size, bytes);
  }

  static ocsd_datapath_resp_t on_element(const void* context, ocsd_trc_index_t /*position*/, u8 id,
                                         const ocsd_generic_trace_elem* element) {
    auto& self = owner_of<EtmDecoder>(context);
    if (UnitFlow* flow = self.flow_of(id)) flow->take(*element, *self.follower_);
    return OCSD_RESP_CONT;
  }

  static u32 read_code(const void* context, ocsd_vaddr_t address, ocsd_mem_space_acc_t /*space*/,
                       u8 id, u32 size, u8* into) {
    auto& self = owner_of<EtmDecoder>(context);
    const UnitFlow* flow = self.flow_of(id);
    const Code code = flow != nullptr ? self.follower_->code_at(flow->moment(), address) : Code{};
    if (!code.covers(address)) return 0;
    const std::size_t count = std::min<std::size_t>(size, code.from(address).size());
    std::copy_n(code.from(address).data(), count, into);
    return static_cast<u32>(count);
  }

  bool has_frames_;
  TraceLosses& losses_;
  std::map<u8, UnitFlow> flows_;
  std::unique_ptr<void, void (*)(void*)> tree_;
  Follower* follower_ = nullptr;
  Bytes rest_;
  ocsd_trc_index_t position_ = 0;
};

}  // namespace

std::optional<Error> obstacle_to_etm() {
  if (opencsd().library.has_all()) return {};
  return missing_decoder("a CoreSight trace", "OpenCSD", true, "libopencsd-dev");
}

std::unique_ptr<TraceDecoder> make_etm_decoder(const std::vector<EtmUnit>& units, bool has_frames,
                                               TraceLosses& losses) {
  if (auto obstacle = obstacle_to_etm()) throw std::move(*obstacle);
  return std::make_unique<EtmDecoder>(units, has_frames, losses);
}

}  // namespace addrtop::flow

#else

namespace addrtop::flow {

std::optional<Error> obstacle_to_etm() {
  return missing_decoder("a CoreSight trace", "OpenCSD", false, "libopencsd-dev");
}

std::unique_ptr<TraceDecoder> make_etm_decoder(const std::vector<EtmUnit>& /*units*/,
                                               bool /*has_frames*/, TraceLosses& /*losses*/) {
  throw obstacle_to_etm().value();
}

}  // namespace addrtop::flow

#endif
