// Computes for a tenth of a second in a member of a template, with another inlined in it.
#include <ctime>

namespace store
{

template <typename Key> struct Table {
    volatile Key last;

    __attribute__((always_inline)) void probe()
    {
        for (Key key = 0; key < 1000000; key++)
            last = key;
    }

    __attribute__((noinline)) void find(std::clock_t until)
    {
        while (std::clock() < until)
            probe();
    }
};

} // namespace store

int main()
{
    store::Table<int> table;
    table.find(CLOCKS_PER_SEC / 10);
}
