"""All solutions of the n-queens puzzle, by backtracking with sets in a nested function."""


# %%
def solve_queens(n):
    solutions = []
    board = []
    cols, diag1, diag2 = set(), set(), set()

    def place(row):
        if row == n:
            solutions.append(board[:])
            return
        for col in range(n):
            if col in cols or row - col in diag1 or row + col in diag2:
                continue
            cols.add(col)
            diag1.add(row - col)
            diag2.add(row + col)
            board.append(col)
            place(row + 1)
            board.pop()
            cols.remove(col)
            diag1.remove(row - col)
            diag2.remove(row + col)

    place(0)
    return solutions


# %% graphjit
n_solutions = {n: len(solve_queens(n)) for n in range(4, 12)}
with_corner_queen = [board for board in solve_queens(11) if board[0] == 0]
