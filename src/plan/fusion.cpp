// Fuses pointwise chains after views are resolved, so that it sees through any reshape or
// transpose that leaves elements in the same order.
#include <list>

#include "plan/schedule.hpp"

namespace legato {
namespace {

/// Extents that split into both lists, such as [2, 3, 4] for [6, 4] and [2, 12].
std::optional<PerAxis> common_refinement(const PerAxis& a, const PerAxis& b) {
  if (a == b) return a;
  if (element_count(a) != element_count(b)) return {};
  Extents cuts = joined(joined(dense_strides(a), dense_strides(b)), {element_count(a), 1});
  std::ranges::sort(cuts, std::greater());
  Extents extents;
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    if (cuts[i - 1] % cuts[i] != 0) return {};
    if (cuts[i - 1] > cuts[i]) extents.push_back(cuts[i - 1] / cuts[i]);
  }
  return extents.size() <= PerAxis::kCapacity ? std::optional<PerAxis>(extents) : std::nullopt;
}

bool feeds(const Task& writer, const Task& reader) {
  return std::ranges::any_of(reader.reads, [&](const View& read) {
    return std::ranges::count(writer.writes, read.buffer, &View::buffer) > 0;
  });
}

/// Whether both read the same scattered elements, as the halves of a complex product do, and so had better gather them
/// once.
bool gather_alike(const Task& first, const Task& second) {
  return std::ranges::any_of(second.reads, [&](const View& read) {
    return !read.is_dense() && read.footprint() == read.size() &&
           std::ranges::any_of(first.reads, [&](const View& other) { return other.same_as(read); });
  });
}

void refine(Task& chain, const PerAxis& extents) {
  if (chain.writes[0].extents == extents) return;
  for (auto* views : {&chain.reads, &chain.writes})
    for (View& view : *views) view = view.refined(extents);
}

/// Appends `second` to `first` if it reads first's results element for element.
bool append(Task& first, Task& second, const Schedule::MayJoin& may_join) {
  const auto extents = common_refinement(first.writes[0].extents, second.writes[0].extents);
  if (!extents || !may_join(first, second)) return false;
  const auto store_of = [&](const View& read) { return std::ranges::find(first.writes, read.buffer, &View::buffer); };
  const auto lines_up = [&](const View& read) {
    return store_of(read) == first.writes.end() || store_of(read)->refined(*extents).same_as(read.refined(*extents));
  };
  if (!std::ranges::all_of(second.reads, lines_up)) return false;
  refine(first, *extents);
  refine(second, *extents);

  const auto push = [&](Expression expression) {
    first.expressions.push_back(expression);
    return static_cast<int>(first.expressions.size()) - 1;
  };
  const auto load = [&](const View& read) {
    if (const auto store = store_of(read); store != first.writes.end())
      return first.stored[store - first.writes.begin()];
    for (int i = 0; i < std::ssize(first.expressions); ++i)
      if (first.expressions[i].is_load() && first.reads[first.expressions[i].operands[0]].same_as(read)) return i;
    first.reads.push_back(read);
    return push(Expression::load(std::ssize(first.reads) - 1));
  };
  std::vector<int> moved_to;
  for (Expression expression : second.expressions) {
    for (int k = 0; k < expression.arity; ++k) expression.operands.at(k) = moved_to[expression.operands.at(k)];
    moved_to.push_back(expression.is_load() ? load(second.reads[expression.operands[0]]) : push(expression));
  }
  for (std::size_t i = 0; i < second.writes.size(); ++i) {
    first.writes.push_back(std::move(second.writes[i]));
    first.stored.push_back(moved_to[second.stored[i]]);
  }
  return true;
}

}  // namespace

void Schedule::fuse_chains(const MayJoin& may_join) {
  // A chain stays open until some other task needs a result of it. Open chains never depend on
  // each other, so any of them can move down to its first reader.
  constexpr std::size_t kMaxOpen = 32;
  std::list<Task> open;
  std::vector<Task> ordered;
  ordered.reserve(tasks.size());
  for (Task& task : tasks) {
    if (!open.empty() && open.front().strand != task.strand) {
      std::ranges::move(open, std::back_inserter(ordered));
      open.clear();
    }
    const auto is_state = [&](const View& view) { return buffer(view).state >= 0; };
    const bool changes_state = std::ranges::any_of(task.writes, is_state);
    for (auto chain = open.begin(); chain != open.end();) {
      const bool is_needed = feeds(*chain, task);
      if (!is_needed && task.kind == Task::chain && gather_alike(*chain, task) && append(*chain, task, may_join)) {
        task = std::move(*chain);
        chain = open.erase(chain);
        continue;
      }
      if (!is_needed && !changes_state && open.size() <= kMaxOpen) {
        ++chain;
        continue;
      }
      if (is_needed && task.kind == Task::chain && append(*chain, task, may_join)) task = std::move(*chain);
      else ordered.push_back(std::move(*chain));
      chain = open.erase(chain);
    }
    if (task.kind == Task::chain) open.push_back(std::move(task));
    else ordered.push_back(std::move(task));
  }
  tasks = std::move(ordered);  // Nothing reads the chains that are still open.
}

}  // namespace legato
