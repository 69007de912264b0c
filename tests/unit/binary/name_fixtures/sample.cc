#include "mark.h"

namespace store
{
template <typename Key> struct Table {
    __attribute__((always_inline)) void probe(Key)
    {
        MARK(probe);
    }
    __attribute__((noinline)) void find(Key key)
    {
        MARK(find);
        probe(key);
    }
};
} // namespace store

int main(int count, char **)
{
    store::Table<int>().find(count);
}
