#include "tasks/remembered_outputs.h"

#include "support/checks.h"

namespace octavo::test {

TEST(RememberedOutputs, AreFoundByTheValuesAndShapesOfTheInputsWhileTheyFit) {
  Random random(1);
  const Tensor first = random_tensor(random, {2, 3}), second = random_tensor(random, {2, 3}),
               output = random_tensor(random, {4});
  tasks::RememberedOutputs remembered(2 * output.byte_size() - 1);
  remembered.add({{"x", first}}, {{"y", output}});
  remembered.add({{"x", second}}, {{"y", output}});
  EXPECT_EQ(remembered.find({{"x", first.clone()}}).value().at("y").bytes().data(), output.bytes().data());
  EXPECT_FALSE(remembered.find({{"x", first.reshaped({3, 2})}}));
  EXPECT_FALSE(remembered.find({{"x", second}}));
}

}  // namespace octavo::test
