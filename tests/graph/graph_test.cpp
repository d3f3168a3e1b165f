#include "graph/names.h"
#include "graph/order.h"
#include "graph/patch.h"
#include "graph/print.h"
#include "graph/verify.h"
#include "support/checks.h"

namespace octavo::test {
namespace {

// x -> t1 -> ... -> t<length>
Graph chain(int length) {
  Graph graph{.inputs = {{"x"}}, .outputs = {{"t" + std::to_string(length)}}};
  for (int i = 1; i <= length; ++i) {
    const std::string output = "t" + std::to_string(i);
    graph.nodes.push_back(
        {"n" + std::to_string(i), "Relu", {i == 1 ? "x" : "t" + std::to_string(i - 1)}, {output}});
  }
  return graph;
}

}  // namespace

TEST(Order, SortsAnyShuffleOfADeepChain) {
  Graph graph = chain(20000);
  const std::string expected = to_text(graph);
  Random(1).shuffle(graph.nodes);
  sort_nodes(graph);
  EXPECT_EQ(to_text(graph), expected);
}

TEST(Order, RefusesACycle) {
  Graph graph = chain(3);
  graph.nodes[0].inputs[0] = "t3";
  EXPECT_TRUE(refuses([&] { sort_nodes(graph); }, {"cycle"}));
}

TEST(Verify, NamesTheTensorAtFault) {
  Graph dangling = chain(2), repeated = chain(2);
  dangling.nodes[1].inputs[0] = "ghost";
  repeated.nodes[1].outputs[0] = "t1";
  EXPECT_TRUE(refuses([&] { verify(dangling); }, {"n2", "ghost"}));
  EXPECT_TRUE(refuses([&] { verify(repeated); }, {"t1", "twice"}));
}

TEST(Patch, RedirectsKeepTheNamesOfOutputs) {
  Graph graph = chain(3);
  apply_patches(graph, {{.removed = {&graph.nodes[1]}, .redirects = {{"t2", "t1"}}},
                        {.removed = {&graph.nodes[2]}, .redirects = {{"t3", "t2"}}}});
  EXPECT_EQ(to_text(graph), "t1 = Relu(x)\nt3 = Identity(t1)\n");
}

TEST(Patch, AMergedNodeRemembersItsOrigins) {
  Graph graph = chain(2);
  apply_patches(graph,
                {{.removed = {&graph.nodes[0], &graph.nodes[1]}, .added = {{"n1", "Relu", {"x"}, {"t2"}}}}});
  EXPECT_EQ(graph.nodes.at(0).origins, std::vector<std::string>{"n2"});
}

TEST(Names, AvoidEveryNameInUse) {
  NameSource names(chain(2));
  EXPECT_EQ(names.fresh("t1"), "t1_1");
  EXPECT_EQ(names.fresh("t1_1"), "t1_1_1");
  EXPECT_EQ(names.fresh("free"), "free");
}

}  // namespace octavo::test
