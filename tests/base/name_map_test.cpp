#include "base/name_map.h"

#include <map>
#include <random>

#include "support/checks.h"

namespace octavo::test {

TEST(NameMap, AgreesWithAnOrderedMapAsItGrows) {
  std::mt19937 random(1);
  NameMap<int> table;
  std::map<std::string, int> expected;
  const int* first = &table[""];
  expected[""] = 0;
  for (int i = 0; i < 5000; ++i) {
    const std::string name = std::to_string(random() % 3000);
    ASSERT_EQ(table.contains(name), expected.contains(name));
    ASSERT_EQ(table.insert(name), expected.emplace(name, 0).second);
    ASSERT_EQ(table[name] += i, expected[name] += i);
  }
  for (const auto& [name, value] : expected) EXPECT_EQ(table.at(name), value);
  EXPECT_EQ(first, &table.at("")) << "entries never move";
  EXPECT_EQ(table.find("absent"), table.end());
}

TEST(NameMap, FindsNothingWhileEmpty) {
  const NameSet names;
  EXPECT_FALSE(names.contains(""));
  EXPECT_ANY_THROW(names.at("x"));
}

}  // namespace octavo::test
