select rank, id, name, team, members, score, solves, firsts
from standings
order by rank
