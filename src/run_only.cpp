// What the run-only library has in place of the compiler.
#include "runtime/blueprint.hpp"

namespace legato {

std::shared_ptr<Blueprint> reopen_model(const file::Section& model, bool) {
  fail(
      "{} has no graph for this call, and the run-only library cannot build one; fix the shapes or small inputs that "
      "decide the graph when compiling",
      model.image->name);
}

}  // namespace legato
